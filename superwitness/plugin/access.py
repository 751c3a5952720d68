"""The public API for plugins that recognise callers, or sign people in from a browser."""

from superwitness.access.authentication import authenticate_token as authenticate_token
from superwitness.access.authentication import token_in as token_in
from superwitness.access.keys import require_administrator as require_administrator
from superwitness.access.origins import spend_sign_in as spend_sign_in
from superwitness.access.principals import OWNER as OWNER
from superwitness.access.principals import Authenticator as Authenticator
from superwitness.access.principals import Principal as Principal
from superwitness.access.principals import PrincipalKind as PrincipalKind
from superwitness.access.principals import upstream_principal as upstream_principal
from superwitness.access.sessions import Session as Session
from superwitness.access.sessions import SignIn as SignIn
from superwitness.access.sessions import cookie_name as cookie_name
from superwitness.access.sessions import local_path as local_path
from superwitness.access.sessions import open_session as open_session
from superwitness.access.sessions import set_cookie as set_cookie
from superwitness.settings import PRINCIPAL_ID as PRINCIPAL_ID
