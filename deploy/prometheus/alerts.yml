# Assumes a scrape job named convd.
groups:
  - name: convd
    rules:
      - alert: ConvdDown
        expr: up{job="convd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: ConvdInternalErrors
        expr: sum by (instance) (increase(convd_requests_total{status="500"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answered 500. Its log has the cause."

      - alert: ConvdShedding
        expr: >
          sum by (instance) (rate(convd_requests_total{status="503", op!="none"}[5m]))
          / sum by (instance) (rate(convd_requests_total{op!="none"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses over 5% of jobs. Add memory or replicas."

      - alert: ConvdDeadlinesPassed
        expr: sum by (instance) (rate(convd_requests_total{status="504"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Jobs on {{ $labels.instance }} keep passing their deadline."

      - alert: ConvdQueueNearlyFull
        expr: convd_queue_depth / convd_queue_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.instance }} is over 80% full."

      - alert: ConvdStoreFull
        expr: sum by (instance) (increase(convd_requests_total{status="507"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a bundle. Free its disk or raise --max-store."
