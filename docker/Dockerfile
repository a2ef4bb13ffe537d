# The worker, with the shipped model. Build from the repository's root:
#   docker build -f docker/Dockerfile -t textshield:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/textshield \
    && /opt/textshield/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && ln -s lib/python3.11/site-packages/textshield/triton_repo /opt/textshield/triton_repo

FROM python:3.11-slim-bookworm
COPY --from=build /opt/textshield /opt/textshield
# Each container has a network of its own, so probes and Prometheus can reach this port and nothing clashes.
ENV PATH=/opt/textshield/bin:$PATH \
    TEXTSHIELD_HTTP_HOST=0.0.0.0 \
    TEXTSHIELD_HTTP_PORT=8080
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["textshield"]
CMD ["worker"]
