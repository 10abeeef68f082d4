# promtool test rules deploy/prometheus/rules.test.yml
# Each case asks which alerts fire. Every rule has a moment when it does and one, close to it, when it does not.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a shard loses its owner
    interval: 1m
    input_series:
      - {series: 'airmend_shards{job="airmend"}', values: 2x40}
      - {series: 'up{job="airmend"}', values: 1x40}
      - {series: 'airmend_stations{job="airmend", shard="0"}', values: 9x40}
      - {series: 'airmend_stations{job="airmend", shard="1"}', values: 9x9 stale _ 9x9 stale}
    promql_expr_test:
      - {eval_time: 18m, expr: &unowned 'count(ALERTS{alertname="AirmendShardUnowned", alertstate="firing"})'}
      - {eval_time: 30m, expr: *unowned, exp_samples: &fires [{labels: "{}", value: 1}]}

  - name: no worker is even discovered
    interval: 1m
    promql_expr_test:
      - {eval_time: 6m, expr: *unowned, exp_samples: *fires}

  - name: the only worker stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="airmend", instance="a"}', values: 1x5 0 0 1x5 0x20}
    promql_expr_test:
      - {eval_time: 12m, expr: &down 'count(ALERTS{alertname="AirmendWorkerDown", alertstate="firing"})'}
      - {eval_time: 25m, expr: *down, exp_samples: *fires}
      - {eval_time: 25m, expr: *unowned, exp_samples: *fires}

  - name: hours stop closing
    interval: 5m
    input_series:
      - {series: 'airmend_last_closed_hour_timestamp_seconds{job="airmend", shard="0"}', values: 0+300x48 14400x48}
    promql_expr_test:
      - {eval_time: 6h, expr: &stalled 'count(ALERTS{alertname="AirmendClockStalled", alertstate="firing"})'}
      - {eval_time: 7h30m, expr: *stalled, exp_samples: *fires}

  - name: a backlog is worked off, and then one grows
    interval: 1m
    input_series:
      - {series: 'airmend_lag_messages{job="airmend", shard="0"}', values: 900000-20000x40 100000+9000x60}
    promql_expr_test:
      - {eval_time: 35m, expr: &behind 'count(ALERTS{alertname="AirmendFallingBehind", alertstate="firing"})'}
      - {eval_time: 90m, expr: *behind, exp_samples: *fires}

  - name: one failure, and then a loop
    interval: 1m
    input_series:
      - {series: 'airmend_failures_total{job="airmend"}', values: 0x10 1x40 2+1x20}
    promql_expr_test:
      - {eval_time: 30m, expr: &failing 'count(ALERTS{alertname="AirmendFailingRepeatedly", alertstate="firing"})'}
      - {eval_time: 70m, expr: *failing, exp_samples: *fires}

  - name: input expires, also before a new worker's first scrape
    interval: 1m
    input_series:
      - {series: 'airmend_expired_messages_total{job="airmend", instance="a"}', values: 0x80 700x200}
      - {series: 'airmend_expired_messages_total{job="airmend", instance="b"}', values: _x200 50x80}
    promql_expr_test:
      - {eval_time: 70m, expr: &expired 'count(ALERTS{alertname="AirmendInputExpired", alertstate="firing"})'}
      - {eval_time: 90m, expr: *expired, exp_samples: *fires}
      - {eval_time: 190m, expr: *expired}
      - {eval_time: 210m, expr: *expired, exp_samples: *fires}

  - name: a correction is soon done, and the next is still pending after a failover
    interval: 1m
    input_series:
      - {series: 'airmend_restatement_pending{job="airmend", shard="0", instance="a"}', values: 9x40 0x20 3x30 stale}
      - {series: 'airmend_restatement_pending{job="airmend", shard="0", instance="b"}', values: _x95 3x60}
    promql_expr_test:
      - {eval_time: 115m, expr: &overdue 'count(ALERTS{alertname="AirmendRestatementOverdue", alertstate="firing"})'}
      - {eval_time: 125m, expr: *overdue, exp_samples: *fires}

  - name: a pass fails, and later one does on a worker that has just taken over
    interval: 1m
    input_series:
      - {series: 'airmend_restatement_failures_total{job="airmend", instance="a"}', values: 0x40 1x60 stale}
      - {series: 'airmend_restatement_failures_total{job="airmend", instance="b"}', values: _x104 1x20}
    promql_expr_test:
      - {eval_time: 38m, expr: &failed 'count(ALERTS{alertname="AirmendRestatementFailed", alertstate="firing"})'}
      - {eval_time: 45m, expr: *failed, exp_samples: *fires}
      - {eval_time: 90m, expr: *failed}
      - {eval_time: 110m, expr: *failed, exp_samples: *fires}

  - name: a correction is older than the records topic
    interval: 1m
    input_series:
      - {series: 'airmend_restatement_not_done_total{job="airmend", shard="0"}', values: 0x80 48x100}
    promql_expr_test:
      - {eval_time: 78m, expr: &left 'count(ALERTS{alertname="AirmendHoursNotRestated", alertstate="firing"})'}
      - {eval_time: 85m, expr: *left, exp_samples: *fires}
      - {eval_time: 150m, expr: *left}

  - name: the feed only repeats itself
    interval: 5m
    input_series:
      - {series: 'airmend_readings_total{job="airmend", outcome="accepted"}', values: 0+3x24 72x72}
      - {series: 'airmend_readings_total{job="airmend", outcome="repeat"}', values: 0+3x96}
    promql_expr_test:
      - {eval_time: 4h, expr: &silent 'count(ALERTS{alertname="AirmendNoReadings", alertstate="firing"})'}
      - {eval_time: 7h, expr: *silent, exp_samples: *fires}

  - name: rejects go from 1% to 20%
    interval: 1m
    input_series:
      - {series: 'airmend_readings_total{job="airmend"}', values: 0+100x180}
      - {series: 'airmend_rejects_total{job="airmend"}', values: 0+1x90 91+25x90}
    promql_expr_test:
      - {eval_time: 80m, expr: &rejects 'count(ALERTS{alertname="AirmendManyRejects", alertstate="firing"})'}
      - {eval_time: 150m, expr: *rejects, exp_samples: *fires}

  - name: scores are poor, and then good, but CO's stay poor
    interval: 5m
    input_series:
      - {series: 'airmend_score_trials{job="airmend", stage="live"}', values: 900x170}
      - {series: 'airmend_score_error_ugm3{job="airmend", stage="live", estimator="airmend"}', values: 9x150 4x20}
      - {series: 'airmend_score_error_ugm3{job="airmend", stage="live", estimator="last_value"}', values: 7x170}
      - {series: 'airmend_score_coverage_ratio{job="airmend", stage="live"}', values: 0.7x150 0.9x20}
      - {series: 'airmend_pollutant_score_trials{job="airmend", pollutant="co", stage="live"}', values: 900x170}
      - {series: 'airmend_pollutant_score_error_mgm3{job="airmend", pollutant="co", stage="live", estimator="airmend"}', values: 0.2x170}
      - {series: 'airmend_pollutant_score_error_mgm3{job="airmend", pollutant="co", stage="live", estimator="last_value"}', values: 0.1x170}
    promql_expr_test:
      - {eval_time: 11h, expr: &worse 'count(ALERTS{alertname="AirmendWorseThanLastValue", pollutant="", alertstate="firing"})'}
      - {eval_time: 11h, expr: &off 'count(ALERTS{alertname="AirmendIntervalsMiscalibrated", alertstate="firing"})'}
      - {eval_time: 12h20m, expr: *worse, exp_samples: *fires}
      - {eval_time: 12h20m, expr: *off, exp_samples: *fires}
      - {eval_time: 13h, expr: *worse}
      - {eval_time: 13h, expr: *off}
      - {eval_time: 13h, expr: 'count(ALERTS{alertname="AirmendWorseThanLastValue", pollutant="co", alertstate="firing"})', exp_samples: *fires}

  - name: one station is silent, then there is an outage and smoke
    interval: 1m
    input_series:
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="silent"}', values: 1x30}
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="outage"}', values: 0x10 1x20}
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="air_quality"}', values: 0x10 4x20}
    promql_expr_test:
      - {eval_time: 9m, expr: &outage 'count(ALERTS{alertname="AirmendNetworkOutage", alertstate="firing"})'}
      - {eval_time: 9m, expr: &air 'count(ALERTS{alertname="AirmendPoorAirQuality", alertstate="firing"})'}
      - {eval_time: 20m, expr: *outage, exp_samples: *fires}
      - {eval_time: 20m, expr: *air, exp_samples: *fires}

  - name: a monitor leaps and dies, and another goes wrong
    interval: 1m
    input_series:
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="unconfirmed"}', values: 0x10 1x20}
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="miscalibrated"}', values: 0x10 1x20}
    promql_expr_test:
      - {eval_time: 9m, expr: &leap 'count(ALERTS{alertname="AirmendUnconfirmedLeap", alertstate="firing"})'}
      - {eval_time: 9m, expr: &gain 'count(ALERTS{alertname="AirmendSensorMiscalibrated", alertstate="firing"})'}
      - {eval_time: 20m, expr: *leap, exp_samples: *fires}
      - {eval_time: 20m, expr: *gain, exp_samples: *fires}

  - name: a short replay, and then a feed that is days late
    interval: 5m
    input_series:
      - {series: 'airmend_alerting{job="airmend", shard="0"}', values: 0x12 1x12 0x36}
    promql_expr_test:
      - {eval_time: 1h, expr: &paused 'count(ALERTS{alertname="AirmendAlertsPaused", alertstate="firing"})'}
      - {eval_time: 5h, expr: *paused, exp_samples: *fires}

  - name: a service fills no PM2.5, and then one of its shards comes back without CO
    interval: 1m
    input_series:
      - {series: 'airmend_shards{job="airmend"}', values: 2x30}
      - {series: 'up{job="airmend"}', values: 1x30}
      - {series: 'airmend_pollutant_stations{job="airmend", pollutant="no2", shard="0"}', values: 9x30}
      - {series: 'airmend_pollutant_stations{job="airmend", pollutant="no2", shard="1"}', values: 9x30}
      - {series: 'airmend_pollutant_stations{job="airmend", pollutant="co", shard="0"}', values: 9x30}
      - {series: 'airmend_pollutant_stations{job="airmend", pollutant="co", shard="1"}', values: 9x15 stale}
    promql_expr_test:
      - {eval_time: 15m, expr: &unfilled 'count by (pollutant) (ALERTS{alertname="AirmendPollutantUnfilled", alertstate="firing"})'}
      - {eval_time: 25m, expr: *unfilled, exp_samples: &fires_for_co [{labels: '{pollutant="co"}', value: 1}]}
      - {eval_time: 25m, expr: *unowned}

  - name: a healthy PM2.5 hides nothing that is wrong with CO
    interval: 5m
    input_series:
      - {series: 'airmend_readings_total{job="airmend", outcome="accepted"}', values: 0+3x15}
      - {series: 'airmend_pollutant_readings_total{job="airmend", pollutant="co", outcome="accepted"}', values: 72x15}
      - {series: 'airmend_open_alerts{job="airmend", shard="0", kind="air_quality"}', values: 0x15}
      - {series: 'airmend_pollutant_open_alerts{job="airmend", pollutant="co", shard="0", kind="air_quality"}', values: 1x15}
    promql_expr_test:
      - {eval_time: 70m, expr: 'count by (pollutant) (ALERTS{alertname="AirmendNoReadings", alertstate="firing"})', exp_samples: *fires_for_co}
      - {eval_time: 70m, expr: 'count by (pollutant) (ALERTS{alertname="AirmendPoorAirQuality", alertstate="firing"})', exp_samples: *fires_for_co}
