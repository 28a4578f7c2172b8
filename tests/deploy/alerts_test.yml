rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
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
    alert_rule_test:
      - alertname: ConvdDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: gone, job: convd}
            exp_annotations: {summary: "gone does not answer scrapes."}
      - alertname: ConvdInternalErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: "ill answered 500. Its log has the cause."}
      - alertname: ConvdShedding
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: "ill refuses over 5% of jobs. Add memory or replicas."}
      - alertname: ConvdDeadlinesPassed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: "Jobs on ill keep passing their deadline."}
      - alertname: ConvdQueueNearlyFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: "The queue of ill is over 80% full."}
      - alertname: ConvdStoreFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: "ill refused a bundle. Free its disk or raise --max-store."}
