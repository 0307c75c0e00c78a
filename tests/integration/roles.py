"""An auth manager with roles that the simple one lacks. Only the API server imports it."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

# What each of these users may do with Variables. Their role decides the rest.
VARIABLES = {
    "cannot_clear": {"GET", "POST"},
    "cannot_delete": {"GET", "POST"},
    "cannot_read": {"POST", "DELETE"},
    "only_creates": {"POST"},
}


class AuthManager(SimpleAuthManager):
    def is_authorized_variable(self, *, method, user, details=None):
        if user.username in VARIABLES:
            return method in VARIABLES[user.username]
        return super().is_authorized_variable(method=method, user=user, details=details)
