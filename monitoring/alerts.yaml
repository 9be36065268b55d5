# Prometheus rules for ringtap. They expect its scrape jobs' names to start with "ringtap".
groups:
  - name: ringtap
    rules:
      - alert: RingtapDown
        expr: up{job=~"ringtap.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer"
      - alert: RingtapRecordsStopped
        expr: increase(ringtap_records_sent_total[2m]) > 10 and increase(ringtap_records_collected_total[2m]) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.switch }} sends records and none arrives: run `controller doctor`"
      - alert: RingtapLoss
        expr: rate(ringtap_records_lost_total[5m]) / rate(ringtap_records_sent_total[5m]) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.switch }} are lost on the way"
      - alert: RingtapOverrun
        expr: increase(ringtap_records_overrun_total[5m]) > 0 or ringtap_ring_fill_ratio > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The reader falls behind {{ $labels.switch }}: raise --ring or --readers"
      - alert: RingtapHistoryFailing
        expr: ringtap_history_failing == 1 or ringtap_export_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The collector on {{ $labels.instance }} cannot write its history or its export: its log says why"
      - alert: RingtapUnstored
        expr: increase(ringtap_records_unstored_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk cannot keep up with {{ $labels.switch }}: set --store-one-in"
      - alert: RingtapUnaccounted
        expr: delta(ringtap_switch_unaccounted[15m]) > 0 or (ringtap_switch_unaccounted > 0 unless ringtap_switch_unaccounted offset 15m)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.switch }} has sent records that no ledger holds: give its collector a --store, which outlives a kill"
      - alert: RingtapCountersStale
        expr: time() - ringtap_switch_relayed_timestamp_seconds > 60 and on (instance, switch) ringtap_streams{state="open"} > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "No controller relays the counters of {{ $labels.switch }}, so a total loss would not show"
      - alert: RingtapSwitchFailing
        expr: ringtap_controller_switch_failing == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.switch }} is not as the config says: the controller's log says why"
      - alert: RingtapConfigRefused
        expr: ringtap_controller_config_refused == 1
        labels: {severity: warning}
        annotations:
          summary: "The controller on {{ $labels.instance }} runs on an old config: run `controller check`"
