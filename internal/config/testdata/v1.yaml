# Format 1, with most keys. Every later draftgate must read this file as it stands.
version: 1
listen: 0.0.0.0:9400
admin:
  listen: 0.0.0.0:9401
  token: ${TEST_SECRET}
catalog: ../../../profiles/testdata/v1.yaml
x-shared: &shared {engine: llamacpp, slots: 9}
models:
  - name: agents-a1
    aliases: [gpt-4o-mini, "*"]
    pools:
      - name: fast
        profile: deep
        backends: [http://gpu0:8080]
      - name: steady
        role: acceptance
        draft_depth: 1
        backends:
          - <<: *shared
            url: http://gpu2:8080/v1
            slots: 1
            context: 2048
            model: its-own-name
            api_key: ${TEST_UNSET:-007}
            device: gpu2
      - name: plain
        role: baseline
        preset: bare
    switchable: [http://gpu3:8080]
routing:
  policy: least-busy
  fallback: {below: 0.55, probe_interval: 1s}
  rules:
    - when: {category: creative}
      prefer: steady
    - when: {has: [images, logprobs]}
      only: baseline
autopilot: {mode: off, min_dwell: 2s}
queue: {max_waiting: 0, max_wait: 3s}
timeouts: {connect: 4s, first_byte: 5s, idle: 0, keepalive: 6s, drain: 7s, total: 8s}
resume: {enabled: true, max_attempts: 2}
limits: {body: 1MiB}
keys:
  - {name: team-a, key: "a-${TEST_SECRET}", priority: -1, requests_per_minute: 600, tokens_per_minute: 200000, models: [agents-a1]}
cors: {origins: ["HTTPS://Example.com:443/"]}
state:
  file: state.json
  redis: redis://user:pw@localhost/2
