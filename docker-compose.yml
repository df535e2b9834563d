# See docs/operating.md. The passwords come from .env, and have no default.
x-broker: &broker redis://:${REDIS_PASSWORD:?put it in .env, as docs/operating.md shows}@redis:6379/0

x-service: &service
  build: {context: ., target: service}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    KEEPGATE_DATABASE_URL: postgresql://keepgate@postgres:5432/keepgate
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?put it in .env, as docs/operating.md shows}
    KEEPGATE_BROKER_URL: *broker
    KEEPGATE_NOTIFY: ${KEEPGATE_NOTIFY:-}
    KEEPGATE_MAX_PODS: ${KEEPGATE_MAX_PODS:-}
    KEEPGATE_MAX_USD_PER_HOUR: ${KEEPGATE_MAX_USD_PER_HOUR:-}
    KEEPGATE_LOG_LEVEL: ${KEEPGATE_LOG_LEVEL:-}
  volumes: ["lab:/data", "backups:/backups"]
  networks: [front, database]

x-health: &health {interval: 5s, timeout: 5s, retries: 12}

services:
  postgres:
    image: postgres:15-bookworm
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: keepgate
      POSTGRES_DB: keepgate
      POSTGRES_PASSWORD: *password
      # From version 18 the image has another default, which would put the data outside the volume.
      PGDATA: /var/lib/postgresql/data
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *health
      # Over TCP, because the image first starts a server for its own set-up, on a socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, keepgate]

  redis:
    image: redis:7-bookworm
    user: redis
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --dir, /data, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    networks: [front]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *service
    command: [keepgate, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  api:
    <<: *service
    command: [keepgate, serve, --host, 0.0.0.0, --port, "8765"]
    restart: unless-stopped
    stop_grace_period: 20s
    ports: ["127.0.0.1:8765:8765"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8765/readyz')"]

  worker:
    profiles: [gpu]
    build: {context: ., target: worker}
    command: [keepgate, worker, --device, cuda, --name, compose]
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 11m # a command that has its last score gets ten minutes to save its model
    environment:
      KEEPGATE_URL: http://api:8765
      KEEPGATE_BROKER_URL: *broker
      # These exist only once the lab does, so compose cannot insist on them. The worker does.
      KEEPGATE_TOKEN: ${WORKER_TOKEN:-}
      KEEPGATE_OWNER_KEY: ${KEEPGATE_OWNER_KEY:-}
      KEEPGATE_USD_PER_HOUR: ${KEEPGATE_USD_PER_HOUR:-}
    volumes: ["worker:/data"]
    networks: [front]
    depends_on:
      api: {condition: service_healthy}
    healthcheck:
      <<: *health
      interval: 60s
      test: [CMD, nvidia-smi, -L]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

networks:
  front:
  database: {internal: true}

volumes:
  lab:
  backups:
  postgres:
  redis:
  worker:
