# For `promtool test rules`. Each alert is silent at first, and then fires once.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  # One replica is gone.
  - interval: 1m
    input_series:
      - series: 'up{job="draftgate", instance="gateway-1"}'
        values: 1x30
      - series: 'up{job="draftgate", instance="gateway-2"}'
        values: 0x30
    alert_rule_test:
      - {alertname: DraftgateReplicaDown, eval_time: 0m, exp_alerts: []}
      - alertname: DraftgateReplicaDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: draftgate, instance: gateway-2}
            exp_annotations: {summary: "gateway-2 can't be scraped."}

  # The last backend goes down.
  - interval: 1m
    input_series:
      - series: 'draftgate_backend_state{model="m", backend="a", state="up", instance="gateway-1"}'
        values: 0x30
      - series: 'draftgate_backend_state{model="m", backend="a", state="up", instance="gateway-2"}'
        values: 0x30
      - series: 'draftgate_backend_state{model="m", backend="b", state="up", instance="gateway-1"}'
        values: 1x5 0x25
      - series: 'draftgate_backend_state{model="m", backend="b", state="up", instance="gateway-2"}'
        values: 1x5 0x25
    alert_rule_test:
      - {alertname: DraftgateModelUnavailable, eval_time: 5m, exp_alerts: []}
      - alertname: DraftgateModelUnavailable
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations: {summary: "No backend of m is up."}

  # Clients' own errors don't count.
  - interval: 1m
    input_series:
      - series: 'draftgate_requests_total{model="m", outcome="ok", instance="gateway-1"}'
        values: 0+30x30
      - series: 'draftgate_requests_total{model="m", outcome="ok", instance="gateway-2"}'
        values: 0+30x30
      - series: 'draftgate_requests_total{model="m", outcome="rate_limited", instance="gateway-1"}'
        values: 0+60x30
      - series: 'draftgate_requests_total{model="m", outcome="rate_limited", instance="gateway-2"}'
        values: 0+60x30
      - series: 'draftgate_requests_total{model="m", outcome="backend_error", instance="gateway-1"}'
        values: 0x10 10+10x20
      - series: 'draftgate_requests_total{model="m", outcome="backend_error", instance="gateway-2"}'
        values: 0x10 10+10x20
    alert_rule_test:
      - {alertname: DraftgateRequestsFailing, eval_time: 10m, exp_alerts: []}
      - alertname: DraftgateRequestsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, model: m}
            exp_annotations: {summary: "10% of requests for m fail."}

  # Two replicas see one backend down.
  - interval: 1m
    input_series:
      - series: 'draftgate_backend_state{model="m", backend="http://speed:8080", state="down", instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_backend_state{model="m", backend="http://speed:8080", state="down", instance="gateway-2"}'
        values: 1x30
    alert_rule_test:
      - {alertname: DraftgateBackendDown, eval_time: 1m, exp_alerts: []}
      - alertname: DraftgateBackendDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, backend: "http://speed:8080"}
            exp_annotations: {summary: "http://speed:8080 is down."}

  # One replica's breaker stays open.
  - interval: 1m
    input_series:
      - series: 'draftgate_backend_breaker{model="m", backend="http://speed:8080", state="closed", instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_backend_breaker{model="m", backend="http://speed:8080", state="closed", instance="gateway-2"}'
        values: 0x30
    alert_rule_test:
      - {alertname: DraftgateBreakerOpen, eval_time: 1m, exp_alerts: []}
      - alertname: DraftgateBreakerOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, backend: "http://speed:8080"}
            exp_annotations: {summary: "Requests to http://speed:8080 keep failing."}

  # A queue that empties starts the clock again.
  - interval: 1m
    input_series:
      - series: 'draftgate_queue_length{model="m", instance="gateway-1"}'
        values: 0x30
      - series: 'draftgate_queue_length{model="m", instance="gateway-2"}'
        values: 3x7 0 3x20
    alert_rule_test:
      - {alertname: DraftgateQueueStanding, eval_time: 12m, exp_alerts: []}
      - alertname: DraftgateQueueStanding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, model: m}
            exp_annotations: {summary: "The queue for m never empties."}

  # A shared fallback is one alert.
  - interval: 1m
    input_series:
      - series: 'draftgate_fallback{model="m", pool="speed", category="code", instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_fallback{model="m", pool="speed", category="code", instance="gateway-2"}'
        values: 1x30
    alert_rule_test:
      - {alertname: DraftgateLastingFallback, eval_time: 10m, exp_alerts: []}
      - alertname: DraftgateLastingFallback
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: info, model: m, pool: speed, category: code}
            exp_annotations: {summary: "Drafts of code don't pay on speed."}

  # A backend lost its drafter.
  - interval: 1m
    input_series:
      - series: 'draftgate_backend_not_drafting{model="m", backend="http://speed:8080", instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_backend_not_drafting{model="m", backend="http://speed:8080", instance="gateway-2"}'
        values: 1x30
    alert_rule_test:
      - {alertname: DraftgateNotDrafting, eval_time: 4m, exp_alerts: []}
      - alertname: DraftgateNotDrafting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, model: m, backend: "http://speed:8080"}
            exp_annotations: {summary: "http://speed:8080 should draft and doesn't."}

  # One replica refuses its config.
  - interval: 1m
    input_series:
      - series: 'draftgate_config_last_reload_successful{instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_config_last_reload_successful{instance="gateway-2"}'
        values: 0x30
    alert_rule_test:
      - {alertname: DraftgateReloadFailed, eval_time: 1m, exp_alerts: []}
      - alertname: DraftgateReloadFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway-2}
            exp_annotations: {summary: "gateway-2 refused its new config, and serves the old one."}

  # One replica loses Redis.
  - interval: 1m
    input_series:
      - series: 'draftgate_redis_up{instance="gateway-1"}'
        values: 1x30
      - series: 'draftgate_redis_up{instance="gateway-2"}'
        values: 0x30
    alert_rule_test:
      - {alertname: DraftgateNotSharing, eval_time: 1m, exp_alerts: []}
      - alertname: DraftgateNotSharing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: gateway-2}
            exp_annotations: {summary: "gateway-2 can't reach Redis, so its slots and limits are its own."}
