# docker compose up -d --build
# docker compose exec api trimtab user add NAME --role admin
name: trimtab

x-trimtab: &trimtab
  build: .
  init: true
  # Any other settings. See docs/operations.md.
  env_file:
    - {path: .env, required: false}
  volumes:
    - service-secrets:/service-secrets:ro
  environment: &settings
    TRIMTAB_HOME: /trimtab-home
    TRIMTAB_DATABASE_URL: postgresql://trimtab_service@postgres:5432/trimtab
    TRIMTAB_DATABASE_PASSWORD_FILE: /service-secrets/role_password
    TRIMTAB_BROKER_URL: redis://redis:6379/0
    TRIMTAB_BROKER_PASSWORD_FILE: /service-secrets/broker_password

x-probe: &probe
  interval: 10s
  timeout: 5s
  retries: 5
  start_period: 60s

services:
  secrets:
    build: .
    command: [trimtab, secrets, /secrets, --service, /service-secrets]
    volumes:
      - secrets:/secrets
      - service-secrets:/service-secrets

  postgres:
    image: postgres:17
    restart: unless-stopped
    stop_grace_period: 60s
    environment:
      POSTGRES_USER: trimtab
      POSTGRES_DB: trimtab
      POSTGRES_PASSWORD_FILE: /secrets/database_password
    volumes:
      - database:/var/lib/postgresql/data
      - secrets:/secrets:ro
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, trimtab]
    depends_on:
      secrets: {condition: service_completed_successfully}

  # It carries only job ids, which the API sends again if they are lost, so it needs no volume.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, /secrets/redis.conf, --port, "6379"]
    volumes:
      - secrets:/secrets:ro
    healthcheck:
      <<: *probe
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/broker_password) redis-cli -p 6379 ping | grep -q PONG"]
    depends_on:
      secrets: {condition: service_completed_successfully}

  # The only one that connects as the owner of the tables. The others cannot drop the log's triggers.
  migrate:
    <<: *trimtab
    command: [trimtab, migrate, --service-role, trimtab_service, --service-password-file, /service-secrets/role_password]
    environment:
      <<: *settings
      TRIMTAB_DATABASE_URL: postgresql://trimtab@postgres:5432/trimtab
      TRIMTAB_DATABASE_PASSWORD_FILE: /secrets/database_password
    volumes:
      - secrets:/secrets:ro
      - service-secrets:/service-secrets:ro
      - keys:/trimtab-home
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *trimtab
    restart: unless-stopped
    command: [trimtab, serve, --host, 0.0.0.0, --port, "8000"]
    # Requests under way get 30 s, and the sweeper and the courier 15 s more.
    stop_grace_period: 60s
    volumes:
      - service-secrets:/service-secrets:ro
      - keys:/trimtab-home
    ports:
      - "127.0.0.1:${TRIMTAB_PORT:-8000}:8000"
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  worker: &worker
    <<: *trimtab
    restart: unless-stopped
    command: [trimtab, worker, --queue, gpu, --queue, cpu]
    stop_grace_period: 30s
    healthcheck:
      <<: *probe
      interval: 30s
      timeout: 20s
      test: [CMD-SHELL, "celery --app trimtab_workers.celery_worker inspect ping --timeout 5 --destination celery@$$(hostname)"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  # Model cards take minutes, and would hold up training.
  card-worker:
    <<: *worker
    command: [trimtab, worker, --queue, card]

volumes:
  database:
  keys:
  secrets:
  service-secrets:
