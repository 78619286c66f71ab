# The gitmeta server: nginx, gunicorn and the sync scheduler. See docs/deploy.md.

FROM debian:bookworm-slim AS system
# rpm checks bare RPMs. The createrepo_c wheel needs GLib, and in FIPS mode Debian's stands in for it.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates createrepo-c git gpg gpg-agent libglib2.0-0 nginx python3 rpm \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*

FROM system AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY . /src
RUN python3 -m venv /opt/gitmeta \
    && /opt/gitmeta/bin/pip install --no-cache-dir /src \
    && /opt/gitmeta/bin/gitmeta --version

FROM system
COPY --from=build /opt/gitmeta /opt/gitmeta
COPY deploy/entrypoint.py deploy/healthcheck.py deploy/nginx.conf /opt/gitmeta/deploy/
RUN useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin gitmeta \
    && install -d -o gitmeta -g gitmeta /data

ENV PATH=/opt/gitmeta/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    PYTHONUNBUFFERED=1 \
    GITMETA_DATA=/data \
    GITMETA_LISTEN=0.0.0.0:8080
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s \
    CMD ["python", "/opt/gitmeta/deploy/healthcheck.py"]
CMD ["python", "/opt/gitmeta/deploy/entrypoint.py"]
