# docker compose -f deploy/compose.yaml up -d --build
name: gitmeta

services:
  gitmeta:
    build: ..
    image: gitmeta
    restart: unless-stopped
    ports:
      - "8080:8080"
    # Each is taken from your shell or from deploy/.env, and may be left out. See docs/deploy.md.
    environment:
      - GITMETA_CONFIG
      - GITMETA_TREE
      - GITMETA_CHANNEL
      - GITMETA_BASEURL
      - GITMETA_METALINK
      - GITMETA_MIRRORLIST
      - GITMETA_GPGKEY
      - GITMETA_INTERVAL
      - GITMETA_KEEP_PACKAGES
      - GITMETA_URL
      - GITMETA_ADMIN_TOKEN
      - GITMETA_SIGNING_KEY
      - GITMETA_PRIMARY
      - GITMETA_PROXIES
      - GITMETA_RATE
      - GITMETA_WORKERS
    volumes:
      - data:/data
      # For more than one channel, with GITMETA_CONFIG=/config/gitmeta.toml:
      # - ./config:/config:ro,z
      # For a tree of repositories, with GITMETA_TREE=/tree:
      # - /srv/mirror:/tree:z
      # With a read-only root, replies to slow clients wait here.
      - /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
