# PostgreSQL behind pgtally, with Prometheus and Grafana. Every port is published on loopback only.
# Needs POSTGRES_PASSWORD and PGTALLY_TOKEN in the environment; docs/deployment.md has the commands.
name: pgtally

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  pgtally:
    image: pgtally
    pull_policy: build
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    depends_on:
      postgres:
        condition: service_healthy
    ports:
      - 127.0.0.1:6433:6433
      - 127.0.0.1:6434:6434
    volumes:
      - ./pgtally.toml:/etc/pgtally/pgtally.toml:ro
      - pgtally:/var/lib/pgtally
    secrets: [token]
    environment:
      # For `docker compose exec pgtally pgtally report`.
      PGTALLY_TOKEN_FILE: /run/secrets/token
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    ulimits:
      nofile: 65536
    # Longer than drain_timeout, so that the statistics are saved.
    stop_grace_period: 45s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    secrets: [token]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pgtally.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/pgtally.yml:ro
      - ../grafana/pgtally.json:/etc/grafana/dashboards/pgtally.json:ro

  # Some traffic to look at: docker compose --profile pgbench up
  pgbench:
    profiles: [pgbench]
    image: postgres:18
    depends_on: [pgtally]
    restart: on-failure
    environment:
      PGHOST: pgtally
      PGPORT: "6433"
      PGUSER: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for PostgreSQL}
    command: [sh, -c, pgbench --initialize && exec pgbench --client 4 --rate 100 --time 7200]

secrets:
  token:
    environment: PGTALLY_TOKEN

volumes:
  postgres:
  pgtally:
  prometheus:
