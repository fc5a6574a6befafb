# promtool test rules rules.test.yml. Samples are a minute apart. Each test reads ALERTS, so any
# other alert that fires fails it too.
rule_files: [rules.yml]

tests:
  - name: a restart and a short backlog raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 1 1 0 1x30}
      - {series: 'trimtab_ready{instance="a"}', values: 1 1 stale 0 1x30}
      - {series: 'trimtab_lag_records{partition="0"}', values: 0 0 stale 900000-100000x9 0x20}
      - {series: 'process_start_time_seconds{job="trimtab", instance="a"}', values: 1 1 stale 2x30}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: one environment's workers vanish from service discovery
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a", env="live"}', values: 1 1 stale}
      - {series: 'up{job="trimtab", instance="b", env="staging"}', values: 1x10}
    promql_expr_test:
      - expr: &firing group without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TrimtabDown", env="live"}', value: 1}

  - name: nothing was ever scraped
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="TrimtabDown"}', value: 1}

  - name: a worker dies, and only one of its partitions is taken over
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 1 0x10}
      - {series: 'up{job="trimtab", instance="b"}', values: 1x10}
      - {series: 'trimtab_lag_records{instance="a", partition="0"}', values: 0 stale}
      - {series: 'trimtab_lag_records{instance="a", partition="1"}', values: 0 stale}
      - {series: 'trimtab_lag_records{instance="b", partition="0"}', values: _ _ 0x8}
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="TrimtabWorkerDown", instance="a"}', value: 1}
          - {labels: '{alertname="TrimtabPartitionUnowned", partition="1"}', value: 1}

  - name: a worker is stuck
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 1x20}
      - {series: 'trimtab_ready{instance="a"}', values: 0x20}
      - {series: 'trimtab_lag_records{partition="0"}', values: 0+6000x20}
      - {series: 'trimtab_checkpoint_age_seconds{partition="0"}', values: 0+60x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="TrimtabNotReady", instance="a"}', value: 1}
          - {labels: '{alertname="TrimtabLagging", partition="0"}', value: 1}
          - {labels: '{alertname="TrimtabCheckpointStale", partition="0"}', value: 1}

  - name: one Alertmanager is lost, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 1x30}
      - {series: 'trimtab_alertmanager_up{instance="a", alertmanager="x"}', values: 0x30}
      - {series: 'trimtab_alertmanager_up{instance="a", alertmanager="y"}', values: 1x20 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TrimtabDeliveryFailing", alertmanager="x"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="TrimtabDeliveryFailing", alertmanager="x"}', value: 1}
          - {labels: '{alertname="TrimtabCannotPage", instance="a"}', value: 1}

  - name: a worker keeps exiting under a flood of names
    interval: 1m
    input_series:
      - {series: 'up{job="trimtab", instance="a"}', values: 1x70}
      - {series: 'process_start_time_seconds{job="trimtab", instance="a"}', values: 0+60x70}
      - {series: 'trimtab_series_omitted{instance="a"}', values: 5x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="TrimtabRestarting", instance="a"}', value: 1}
          - {labels: '{alertname="TrimtabSeriesOmitted", instance="a"}', value: 1}
