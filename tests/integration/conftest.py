import pytest

from tests.support.smtp_server import PASSWORD, SmtpServer


@pytest.fixture
def smtp_server(tmp_path, monkeypatch):
    monkeypatch.setenv("HOPPER_SMTP_PASSWORD", PASSWORD)
    server = SmtpServer(tmp_path)
    server.start_listening()
    yield server
    server.stop_listening()
