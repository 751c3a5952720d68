"""The two routes of signing in: an authorization code with PKCE."""

import base64
import hashlib
import html
import logging
import secrets
from datetime import timedelta

import jwt
import msgspec
from fastapi import APIRouter
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from superwitness.plugin import Host, SourceError, StoreUnavailable
from superwitness.plugin.access import cookie_name, local_path, open_session, set_cookie, spend_sign_in
from superwitness_agentpod.claims import TokenRefused
from superwitness_agentpod.issuers import Grant, IssuerMoved
from superwitness_agentpod.sessions import IssuerSignIn

log = logging.getLogger(__name__)

COOKIE = "sw_login"
LIFETIME = timedelta(minutes=10)
_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}

REASONS = {
    "login_missing": (400, "This browser did not start a sign-in, or it does not keep cookies."),
    "login_expired": (400, "The sign-in took more than ten minutes."),
    "login_invalid": (400, "The sign-in was not started by this server."),
    "state_mismatch": (400, "A newer sign-in has been started in this browser."),
    "no_code": (400, "The sign-in was cancelled or declined."),
    "exchange_refused": (400, "The issuer refused the sign-in's code. Each is good once, for a short time."),
    "token_invalid": (400, "The issuer's token is not one that this server takes. Its log has the cause."),
    "no_refresh_token": (
        400,
        "The issuer gave no refresh token. This client must be allowed offline_access.",
    ),
    "product_not_enabled": (403, "Your organisation has not enabled SuperWitness."),
    "other_tenant": (403, "You signed in to another organisation than this server's."),
    "no_principal": (403, "The hub has no principal for your account."),
    "suspended": (403, "Your account is suspended."),
    "not_human": (403, "Only people sign in. Agents and services send a bearer token."),
    "not_allowlisted": (403, "You are not among this server's SW_ALLOWED_PRINCIPALS."),
    "hub_unavailable": (503, "The hub is not answering."),
    "issuer_unavailable": (503, "The organization plane is not answering."),
    "store_unavailable": (503, "This server's database is not answering."),
}

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Not signed in · SuperWitness</title>
<style>:root {{ color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }}
main {{ max-width: 32rem; margin: 15vh auto; padding: 1rem }}</style>
<main><h1>You are not signed in</h1><p>{message}</p><p><a href="{again}">Try again</a></p>
<p><small>Reason: <code>{reason}</code></small></p></main></html>"""
_PAGE_HEADERS = _PRIVATE | {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class _Started(msgspec.Struct):
    state: str
    verifier: str
    next: str
    expires: float


class Login:
    def __init__(self, host: Host, way: IssuerSignIn, secret: bytes) -> None:
        self._host = host
        self._way = way
        self._issuer = way.bearers.issuer
        self._key = jwt.Key.from_secret(secret, "HS256")

    def router(self) -> APIRouter:
        router = APIRouter()
        router.add_route("/auth/login", self._start, methods=["GET"])
        router.add_route("/auth/callback", self._finish, methods=["GET"])
        return router

    @property
    def _redirect_uri(self) -> str:
        return f"{self._host.settings.base_url}/auth/callback"

    def _start(self, request: Request) -> Response:
        host = self._host
        spend_sign_in(host, request)
        next_path, expires = local_path(request.query_params.get("next")), host.now() + LIFETIME
        started = _Started(
            secrets.token_urlsafe(32), secrets.token_urlsafe(32), next_path, expires.timestamp()
        )
        challenge = base64.urlsafe_b64encode(hashlib.sha256(started.verifier.encode()).digest())
        query = {
            "redirect_uri": self._redirect_uri,
            "state": started.state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        url = self._issuer.authorize_url(self._way.client_id, host.settings.base_url, query)
        response = RedirectResponse(url, 302, _PRIVATE)
        signed = jwt.PyJWS().encode(msgspec.json.encode(started), self._key, "HS256")
        set_cookie(host, response, COOKIE, signed, LIFETIME)
        return response

    def _finish(self, request: Request) -> Response:
        spend_sign_in(self._host, request)
        try:
            response = self._sign_in(request)
        except TokenRefused as refused:
            response = self._refuse(refused.code if refused.code in REASONS else "token_invalid", refused)
        except SourceError as error:
            response = self._refuse(self._issuer.outage, error)
        except StoreUnavailable as error:
            response = self._refuse("store_unavailable", error)
        set_cookie(self._host, response, COOKIE, "", timedelta(0))
        return response

    def _started(self, request: Request) -> _Started:
        if not (cookie := request.cookies.get(cookie_name(self._host, COOKIE))):
            raise TokenRefused("login_missing")
        try:
            started = msgspec.json.decode(jwt.PyJWS().decode(cookie, self._key, ["HS256"]), type=_Started)
        except (jwt.PyJWTError, msgspec.DecodeError):
            raise TokenRefused("login_invalid") from None
        if self._host.now().timestamp() >= started.expires:
            raise TokenRefused("login_expired")
        if not secrets.compare_digest(request.query_params.get("state", "").encode(), started.state.encode()):
            raise TokenRefused("state_mismatch")
        return started

    def _exchange(self, code: str | None, verifier: str) -> Grant:
        if not code:
            raise TokenRefused("no_code")
        proof = {"code": code, "code_verifier": verifier, "redirect_uri": self._redirect_uri}
        try:
            return self._issuer.exchange(self._way.client_id, self._host.settings.base_url, proof)
        except SourceError as error:
            if error.status == "unauthorized":
                raise TokenRefused("exchange_refused", str(error)) from None
            raise

    def _sign_in(self, request: Request) -> Response:
        started = self._started(request)
        grant = self._exchange(request.query_params.get("code"), started.verifier)
        claims = self._way.bearers.verify(grant.access_token)
        if claims.kind != "human":
            raise TokenRefused("not_human", claims.sub)
        person = self._way.person(grant, claims)
        if person.id not in self._way.allowed:
            raise TokenRefused("not_allowlisted", person.id)
        response = RedirectResponse(self._host.settings.path_prefix + started.next, 303, _PRIVATE)
        open_session(
            self._host,
            request,
            response,
            person.id,
            claims.tenant,
            email=claims.email or None,
            refresh_token=person.refresh_token,
            access_expires_at=person.access_expires_at,
        )
        log.info("auth.signin", extra={"principal": person.id})
        return response

    def _refuse(self, reason: str, cause: Exception) -> Response:
        log.warning("auth.signin_refused", extra={"reason": reason, "cause": str(cause)})
        status, message = REASONS[reason]
        page = _PAGE.format(
            message=html.escape(str(cause) if isinstance(cause, IssuerMoved) else message),
            again=html.escape(f"{self._host.settings.path_prefix}/auth/login"),
            reason=reason,
        )
        return HTMLResponse(page, status, _PAGE_HEADERS)
