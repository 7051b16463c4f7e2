# yaml-language-server: $schema=../../docs/config.schema.json
# The config of both replicas under `docker compose up`. Save it, and they reload.
# The backends are SIMULATED: their text is filler, and no GPU gave their speeds.
version: 1

listen: 0.0.0.0:8400 # Compose publishes the ports on loopback only
admin:
  listen: 0.0.0.0:8401
  token_file: /var/lib/draftgate/admin-token

state:
  redis: redis://redis:6379/0

history:
  dir: /var/log/draftgate # a volume that both replicas write to

models:
  - name: simulated
    aliases: ["*"]
    pools:
      - {role: speed, draft_depth: 2, backends: ["http://speed:8080"]}
      - {role: acceptance, draft_depth: 1, backends: ["http://acceptance:8080"]}
      - {role: baseline, draft_depth: 0, backends: ["http://baseline:8080"]}

routing:
  policy: adaptive
  # rules:
  #   - when: {category: code}
  #     prefer: acceptance
