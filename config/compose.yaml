# An agent that shares only /tmp with one service, and has no privileges; see docs/containers.md.
services:
  app:
    image: shop
    user: "1654:1654"
    cpus: 1
    mem_limit: 512m
    volumes: [tmp:/tmp]

  flightrec:
    image: flightrec
    command: [run, triage, --target, Shop]
    user: "1654:1654" # The service's: only its own user may connect to a .NET process.
    environment: {FLIGHTREC_CONTAINER: app}
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    network_mode: none # Remove this for a hook that uploads.
    mem_limit: 256m
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck: {test: [CMD, flightrec, status]}
    volumes: [tmp:/tmp, state:/var/lib/flightrec]

volumes:
  tmp:
  state:
