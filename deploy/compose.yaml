# A flash sale that runs ProxySQL out of connections, and all that watches it: deploy/README.md.
# The passwords are public, so every port is published on loopback alone.
name: holdtime

# By default Docker keeps all that a container prints.
x-bounded: &bounded
  logging:
    driver: local
    options: { max-size: 10m, max-file: "3" }

x-holdtime: &holdtime
  <<: *bounded
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-shop: &shop
  HOLDTIME_ENGINE_DATABASE_URL: mysql://shop:demo-shop-password@proxysql:6033/shop?ssl-mode=disabled
  HOLDTIME_ENGINE_TOKEN: demo-engine-token

x-probe: &probe
  start_period: 3m
  start_interval: 1s
  interval: 1m

services:
  mysql:
    <<: *bounded
    image: mysql:8.4
    command: [--skip-log-bin]
    environment:
      MYSQL_RANDOM_ROOT_PASSWORD: "yes"
      MYSQL_DATABASE: shop
      MYSQL_USER: shop
      MYSQL_PASSWORD: demo-shop-password
    volumes:
      - mysql:/var/lib/mysql
    # By TCP: while the image sets up, a server that is about to stop answers on the socket.
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/3306"]

  proxysql:
    <<: *bounded
    image: proxysql/proxysql:3.0.11
    entrypoint: [proxysql, --foreground, --initial, --no-version-check, --config, /etc/proxysql.cnf]
    volumes:
      - ./proxysql.cnf:/etc/proxysql.cnf:ro
      - proxysql:/var/lib/proxysql
    ports:
      - 127.0.0.1:6033:6033
      # The sidecar's.
      - 127.0.0.1:9733:9733
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/6033"]
    depends_on:
      mysql: { condition: service_healthy }

  sidecar:
    <<: *holdtime
    command: [holdtime, run]
    # Not flags, so that `docker compose exec sidecar holdtime doctor` has them too.
    environment:
      HOLDTIME_STATE_DIR: /var/lib/holdtime
      HOLDTIME_ADMIN: 127.0.0.1:6032
      HOLDTIME_ADMIN_PASSWORD: demo-admin-password
      HOLDTIME_LISTEN: 0.0.0.0:9733
      HOLDTIME_TOKEN: demo-sidecar-token
    # As in a pod, so that the admin interface can stay on loopback.
    network_mode: service:proxysql
    volumes:
      - sidecar:/var/lib/holdtime
    depends_on:
      proxysql: { condition: service_healthy, restart: true }

  migrate:
    <<: *holdtime
    command: [holdtime-engine, migrate]
    environment: *shop
    depends_on:
      proxysql: { condition: service_healthy }

  engine:
    <<: *holdtime
    command: [holdtime-engine, serve, --listen, "0.0.0.0:9734", --audit-every, 1min]
    environment: *shop
    ports:
      - 127.0.0.1:9734:9734
    stop_grace_period: 15s
    healthcheck:
      <<: *probe
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9734"]
    depends_on:
      migrate: { condition: service_completed_successfully }

  sale:
    <<: *holdtime
    command:
      - holdtime-engine
      - sale
      - --engine-url=http://engine:9734
      - --neighbours=${NEIGHBOURS:-wasteful}
      - --rate=${RATE:-50}
      - --duration=${DURATION:-30min}
    environment: *shop
    # It checks the books and sums up before it exits.
    stop_grace_period: 30s
    depends_on:
      engine: { condition: service_healthy }

  prometheus:
    <<: *bounded
    image: prom/prometheus:v3.5.0
    entrypoint:
      - prometheus
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=1GB
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus:/etc/prometheus/rules:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *bounded
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
    volumes:
      - ../dashboards/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana:/var/lib/grafana/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  mysql:
  prometheus:
  proxysql:
  sidecar:
