# openssl rand -hex 32 > deploy/container/tokens
# docker compose -f deploy/container/compose.yaml up
services:
  convd:
    image: convd
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    ports: ["127.0.0.1:2668:2668"]
    environment:
      CONVD_TOKEN_FILE: /run/secrets/tokens
    secrets: [tokens]
    volumes: ["bundles:/data"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 4g
    # Longer than the 30 s that accepted jobs get to finish.
    stop_grace_period: 40s
    restart: unless-stopped

secrets:
  tokens:
    file: tokens

volumes:
  bundles:
