# Trimtab's own health. Alerts about agents go from Trimtab straight to Alertmanager.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        # Looking back a day keeps `env` when service discovery has dropped every worker.
        expr: |
          (
            group by (env) (last_over_time(up{job="trimtab"}[1d]))
            unless on (env) up{job="trimtab"} == 1
          )
          or absent_over_time(up{job="trimtab"}[1d])
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No Trimtab worker answers, so no agent is being watched.
          description: >-
            Agents fall back to their own knobs as actions expire. Read the last lines of a
            worker's log. If workers are running, check Prometheus's copy of the agent token.

      - alert: TrimtabWorkerDown
        expr: up{job="trimtab"} == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Trimtab worker {{ $labels.instance }} does not answer.
          description: Its partitions move to the other workers. Read the last lines of its log.

      - alert: TrimtabNotReady
        expr: trimtab_ready == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Trimtab worker {{ $labels.instance }} is running but cannot do its work.
          description: Its /readyz gives the cause, which is usually the broker or the disk.

      - alert: TrimtabPartitionUnowned
        expr: |
          group by (env, partition) (last_over_time(trimtab_lag_records[1d]))
          unless on (env, partition) trimtab_lag_records
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker reads partition {{ $labels.partition }}, so its agents are unwatched.
          description: Look in the workers' logs for a rebalance or a recovery that does not end.

      - alert: TrimtabLagging
        expr: max by (env, partition) (trimtab_lag_records) > 10000
        for: 10m
        labels: {severity: page}
        annotations:
          summary: >-
            Partition {{ $labels.partition }} is {{ $value | humanize }} records behind, so its
            alerts and actions are late.
          description: >-
            Add workers, up to one for each partition. If one agent fills the partition, sample
            its events.

      - alert: TrimtabCheckpointStale
        expr: max by (env, partition) (trimtab_checkpoint_age_seconds) > 600
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: >-
            The state of partition {{ $labels.partition }} was last stored
            {{ $value | humanizeDuration }} ago.
          description: >-
            Nothing is lost, but a restart would be slow. Check that the worker can write to its
            changelog topic or its disk.

      - alert: TrimtabCannotPage
        expr: max by (env, instance) (trimtab_alertmanager_up) == 0
        for: 3m
        labels: {severity: page}
        annotations:
          summary: Trimtab worker {{ $labels.instance }} reaches no Alertmanager.
          description: Its log gives the cause. Until then, only the console shows its alerts.

      - alert: TrimtabDeliveryFailing
        expr: min by (env, alertmanager) (trimtab_alertmanager_up) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Trimtab cannot deliver to Alertmanager {{ $labels.alertmanager }}.
          description: The workers' logs give the cause. Any other replica still gets every alert.

      - alert: TrimtabRestarting
        expr: changes(process_start_time_seconds{job="trimtab"}[30m]) > 3
        labels: {severity: ticket}
        annotations:
          summary: Trimtab worker {{ $labels.instance }} keeps restarting.
          description: A worker exits on any fault. Read how its previous run's log ends.

      - alert: TrimtabSeriesOmitted
        expr: trimtab_series_omitted > 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Trimtab worker {{ $labels.instance }} leaves series out of its metrics.
          description: Look for a producer that puts an id in the name of an agent, judge or gate.
