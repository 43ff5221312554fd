# The base needs python3 (3.11 or newer) with venv, and CA certificates.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/capz-bastion
WORKDIR /src
COPY . .
# pip compiles the bytecode, which a read-only root filesystem could never cache. With this
# variable set, it is checked by hash, so it survives a builder that rewrites timestamps.
RUN SOURCE_DATE_EPOCH=315532800 /opt/capz-bastion/bin/pip install --no-cache-dir --compile \
    -c constraints.txt . && /opt/capz-bastion/bin/pip uninstall --yes pip setuptools

FROM ${BASE}
# The default base comes without the standard library's bytecode.
RUN python3 -m compileall -q --invalidation-mode unchecked-hash -x '/(test|tests|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/capz-bastion /opt/capz-bastion
ENV PATH=/opt/capz-bastion/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["capz-bastion"]
CMD ["run"]
