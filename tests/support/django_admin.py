"""Django's admin site with 60 users. `python django_admin.py PORT` serves it, and ends all sessions every 25 pages."""

import sys
from itertools import count
from wsgiref.simple_server import make_server

import django
from django.conf import settings

APPS = ("admin", "auth", "contenttypes", "messages", "sessions")
CONTEXT = [
    "django.template.context_processors.request",
    "django.contrib.auth.context_processors.auth",
    "django.contrib.messages.context_processors.messages",
]
urlpatterns = []


def serve(port):
    settings.configure(
        SECRET_KEY="test",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        STATIC_URL="/static/",
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        INSTALLED_APPS=[f"django.contrib.{name}" for name in APPS],
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        MIDDLEWARE=[
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
        ],
        TEMPLATES=[
            {
                "BACKEND": "django.template.backends.django.DjangoTemplates",
                "APP_DIRS": True,
                "OPTIONS": {"context_processors": CONTEXT},
            }
        ],
    )
    django.setup()
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.contrib.sessions.models import Session
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.urls import path

    call_command("migrate", verbosity=0)
    User.objects.create_superuser("admin", "admin@shop.test", "tea-4-two")
    User.objects.bulk_create(User(username=f"user{n}", email=f"{n}@shop.test") for n in range(59))
    urlpatterns.append(path("admin/", admin.site.urls))
    site, pages = get_wsgi_application(), count(1)

    def expiring(environment, start_response):
        if "login" not in environment["PATH_INFO"] and next(pages) % 25 == 0:
            Session.objects.all().delete()
        return site(environment, start_response)

    server = make_server("127.0.0.1", port, expiring)
    server.socket.listen(64)
    server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
