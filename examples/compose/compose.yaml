# Untested: `docker-compose config` accepts this, but it has not been run. In this folder:
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 16) ADMIN_KEY=$(openssl rand -hex 24)
#   docker compose up
#
# Keep both values: the database takes its password only once. Sign in at http://127.0.0.1:8321 with ADMIN_KEY.
name: holdpoint

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: holdpoint
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [data:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username holdpoint
      interval: 2s
      retries: 30

  holdpoint:
    build: ../..
    environment:
      HOLDPOINT_STORE: postgres://holdpoint:${POSTGRES_PASSWORD:?}@postgres/holdpoint
      ADMIN_KEY: ${ADMIN_KEY:?}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    volumes: [./holdpoint.toml:/holdpoint/holdpoint.toml:ro, audit-key:/holdpoint/holdpoint-data]
    ports: ["127.0.0.1:8321:8321"]
    # Reaps what stdio MCP servers leave behind.
    init: true
    restart: unless-stopped
    # A stop waits for calls in flight, so this must be longer than the longest tool timeout: 5m by default.
    stop_grace_period: 5m30s
    depends_on:
      postgres: { condition: service_healthy }

volumes:
  data:
  audit-key:
