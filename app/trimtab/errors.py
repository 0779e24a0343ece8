"""Errors that carry their own HTTP status. The library's `InputError` is the 422."""


class ServiceError(Exception):
    status = 500


class UnauthenticatedError(ServiceError):
    status = 401


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class ConflictError(ServiceError):
    status = 409


class UnavailableError(ServiceError):
    status = 503
