rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - input_series:
      - {series: 'up{job="convd", instance="gone"}', values: 0x20}
      - {series: 'up{job="convd", instance="well"}', values: 1x20}
      - {series: 'convd_requests_total{instance="well", op="conv2d", status="200"}', values: 0+99x20}
      - {series: 'convd_requests_total{instance="well", op="conv2d", status="503"}', values: 0+1x20}
      - {series: 'convd_queue_depth{instance="well"}', values: 10x20}
      - {series: 'convd_queue_limit{instance="well"}', values: 100x20}
      - {series: 'convd_requests_total{instance="ill", op="conv2d", status="200"}', values: 0+50x20}
      - {series: 'convd_requests_total{instance="ill", op="conv2d", status="500"}', values: 0+1x20}
      - {series: 'convd_requests_total{instance="ill", op="conv2d", status="503"}', values: 0+9x20}
      - {series: 'convd_requests_total{instance="ill", op="conv2d", status="504"}', values: 0+1x20}
      - {series: 'convd_requests_total{instance="ill", op="none", status="507"}', values: 0+1x20}
      - {series: 'convd_queue_depth{instance="ill"}', values: 90x20}
      - {series: 'convd_queue_limit{instance="ill"}', values: 100x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ConvdDown", instance="gone"}', value: 1}
          - {labels: '{alertname="ConvdInternalErrors", instance="ill"}', value: 1}
          - {labels: '{alertname="ConvdShedding", instance="ill"}', value: 1}
          - {labels: '{alertname="ConvdDeadlinesPassed", instance="ill"}', value: 1}
          - {labels: '{alertname="ConvdQueueNearlyFull", instance="ill"}', value: 1}
          - {labels: '{alertname="ConvdStoreFull", instance="ill"}', value: 1}
