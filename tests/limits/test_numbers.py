from tests.support.otlp import chat, new_trace, send, span, tool

NUMBERS = [str(2**53 + 1), str(2**64 + 1)]


def test_every_digit_of_a_tools_arguments_reaches_the_page_and_the_export(server):
    trace, arguments = new_trace(), f'{{"a": {NUMBERS[0]}, "b": {NUMBERS[1]}}}'
    call = span(trace, 2, 1, chat(asked=arguments, answered="Paid"))
    send(server.http, span(trace, 1, end=5), call, span(trace, 3, 1, tool("pay", arguments, arguments)))
    server.settle()
    server.post("/v1/datasets/big/captures", ref=f"otlp:{trace}")
    for path in f"/runs/otlp/{trace}", "/runs/export", "/v1/datasets/big/export":
        text = server.http.get(path).text
        assert all(number in text for number in NUMBERS), path
        assert not any(rounded in text for rounded in (str(2**53), str(2**64), "1.8446744")), path
