# PostgreSQL and a monitor: POSTGRES_PASSWORD=choose-one docker compose up --build
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-pgrecast}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30

  monitor:
    build: .
    command: [monitor, --listen, "0.0.0.0:9187", --log-format, json]
    environment:
      PGHOST: postgres
      PGUSER: postgres
      PGPASSWORD: ${POSTGRES_PASSWORD:-pgrecast}
    ports:
      - 127.0.0.1:9187:9187
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9187/health"]
      interval: 10s
    restart: unless-stopped

volumes:
  data:
