rule_files: [../../monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'ringtap_records_sent_total{switch="well"}', values: 0+100000x20}
      - {series: 'ringtap_records_collected_total{switch="well"}', values: 0+99999x20}
      - {series: 'ringtap_records_lost_total{switch="well"}', values: 0+1x20}
      - {series: 'ringtap_records_sent_total{switch="lossy"}', values: 0+100000x20}
      - {series: 'ringtap_records_lost_total{switch="lossy"}', values: 0+2000x20}
      - {series: 'ringtap_records_sent_total{switch="cut"}', values: 0+100000x20}
      - {series: 'ringtap_records_collected_total{switch="cut"}', values: 5x20}
      - {series: 'ringtap_switch_relayed_timestamp_seconds{switch="alone",instance="a"}', values: 0x20}
      - {series: 'ringtap_streams{switch="alone",instance="a",state="open"}', values: 1x20}
      - {series: 'ringtap_switch_relayed_timestamp_seconds{switch="retired",instance="a"}', values: 0x20}
      - {series: 'ringtap_streams{switch="retired",instance="a",state="open"}', values: 0x20}
      - {series: 'ringtap_switch_unaccounted{switch="well"}', values: 0x20}
      - {series: 'ringtap_switch_unaccounted{switch="long ago"}', values: 6000x20}
      - {series: 'ringtap_switch_unaccounted{switch="again"}', values: 6000x9 7000x10}
      - {series: 'ringtap_switch_unaccounted{switch="restarted collector"}', values: _x10 6000x10}
    promql_expr_test:
      - expr: count by (alertname, switch) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="RingtapLoss",switch="lossy"}', value: 1}
          - {labels: '{alertname="RingtapRecordsStopped",switch="cut"}', value: 1}
          - {labels: '{alertname="RingtapCountersStale",switch="alone"}', value: 1}
          - {labels: '{alertname="RingtapUnaccounted",switch="again"}', value: 1}
          - {labels: '{alertname="RingtapUnaccounted",switch="restarted collector"}', value: 1}
