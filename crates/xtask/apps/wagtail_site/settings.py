"""The project that `wagtail start` writes, with Wagtail's demo models, on PostgreSQL."""

# mypy: disable-error-code="import-not-found"

import os

from cms.settings.base import *
from cms.settings.base import INSTALLED_APPS, STORAGES

INSTALLED_APPS += [
    "django.contrib.postgres",
    "django.contrib.sitemaps",
    "rest_framework",
    "wagtail.api.v2",
    "wagtail.contrib.search_promotions",
    "wagtail.test.demosite",
]
STORAGES["staticfiles"]["BACKEND"] = "django.contrib.staticfiles.storage.StaticFilesStorage"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ["PGDATABASE"],
        "CONN_MAX_AGE": 600,
    }
}
ALLOWED_HOSTS = ["127.0.0.1"]
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
ROOT_URLCONF = "urls"
SECRET_KEY = "scratch"
WAGTAIL_ENABLE_UPDATE_CHECK = False
