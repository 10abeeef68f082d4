# PM2.5's series are airmend_NAME, with no `pollutant` label. Another's are airmend_pollutant_NAME, with one.
# The selectors take both, and each pollutant alerts by itself.
#
# The thresholds, and why. They suit an hourly feed.
#   5 m      a standby takes over in under a minute, so five without an owner is no failover
#   3 h      hours close hourly and feeds deliver hourly; three missed in a row is not jitter
#   50,000   messages of lag is seconds of work, so only a backlog that is also growing alerts
#   5%       of messages rejected is a changed format or a broken source, not the odd bad row
#   3        shards given up in 30 m is a loop; one is a broker restart
#   500      trials make a score steady enough to judge; 90% intervals should cover 80 to 97%
#   12 h     is two renewals of the scores
#   2 h      is longer than a late feed takes to show that it is no replay
#   1 h      of pending restatements is a backlog or a block; one correction is done in minutes
groups:
  - name: airmend-service
    rules:
      - alert: AirmendShardUnowned
        expr: |
          max by (job) (airmend_shards)
            unless count by (job) (count by (job, shard) ({__name__=~"airmend_(pollutant_)?stations"})) >= max by (job) (airmend_shards)
          or max by (job) (up{job="airmend"}) == 0
          or absent(up{job="airmend"})
        for: 5m
        labels: {severity: critical}
        annotations:
          description: No worker is publishing for some or all stations. Readings wait in Kafka.
          runbook: Read the workers' last log lines, check that they reach the broker, and start one if none runs.

      - alert: AirmendPollutantUnfilled
        expr: |
          count by (job, pollutant) (count by (job, pollutant, shard) ({__name__=~"airmend_(pollutant_)?stations"}))
            < on (job) group_left count by (job) (count by (job, shard) ({__name__=~"airmend_(pollutant_)?stations"}))
        for: 5m
        labels: {severity: critical}
        annotations:
          description: Some shards fill {{ or $labels.pollutant "pm25" }} and others do not.
          runbook: Give every worker, and every standby, the same --pollutant options.

      - alert: AirmendWorkerDown
        expr: up{job="airmend"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          description: "{{ $labels.instance }} does not answer, so there may be no standby."
          runbook: Restart it. It needs no disk and recovers from Kafka.

      - alert: AirmendClockStalled
        expr: |
          max by (job, pollutant, shard) ({__name__=~"airmend_(pollutant_)?last_closed_hour_timestamp_seconds"})
            <= max by (job, pollutant, shard) ({__name__=~"airmend_(pollutant_)?last_closed_hour_timestamp_seconds"} offset 3h)
        for: 5m
        labels: {severity: critical}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, shard {{ $labels.shard }} has closed no hour for 3 h, so gaps are not being filled.
          runbook: Look at the lag and /healthz. After a replay of history this is expected until live data comes.

      - alert: AirmendFallingBehind
        expr: |
          max by (job, shard) (airmend_lag_messages) > 50000
            and max by (job, shard) (delta(airmend_lag_messages[15m])) >= 0
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Shard {{ $labels.shard }} has a backlog that is not shrinking.
          runbook: See which step is slow in airmend_step_seconds. Commits mean the broker; the rest, more CPU or shards.

      - alert: AirmendFailingRepeatedly
        expr: sum by (job) (increase(airmend_failures_total[30m])) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          description: Workers keep giving up their shards and recovering them.
          runbook: Each failure is logged with its cause. Check the broker's health and the topics' permissions.

      - alert: AirmendInputExpired
        expr: |
          sum by (job) (
            airmend_expired_messages_total unless airmend_expired_messages_total offset 1h # found before the first scrape
            or increase(airmend_expired_messages_total[1h])
          ) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          description: Kafka deleted readings before they were read. Their hours were filled as gaps.
          runbook: Send those readings again, and raise the topic's retention.

  - name: airmend-input
    rules:
      - alert: AirmendNoReadings
        expr: |
          sum by (job, pollutant) (increase({__name__=~"airmend_(pollutant_)?readings_total", outcome="accepted"}[3h])) == 0
        for: 1h
        labels: {severity: critical}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, no new reading has come for hours. Every record since is an estimate.
          runbook: Check the producer or `airmend feed`, then the source. Readings that come late replace their fills.

      - alert: AirmendManyRejects
        expr: |
          sum by (job) (increase(airmend_rejects_total[1h]))
            > 0.05 * (
              sum by (job) (increase(airmend_rejects_total[1h]))
              # One message may carry every pollutant, so the commonest stands for them all.
              + max by (job) (sum by (job, pollutant) (increase({__name__=~"airmend_(pollutant_)?readings_total"}[1h])))
            )
        for: 15m
        labels: {severity: warning}
        annotations:
          description: Over 5% of messages are being rejected.
          runbook: Each is in the rejects topic with its reason and bytes. Fix the producer and send them again.

  # A shard's counters start from 0 when it is recovered, so one may be above 0 when it is first scraped.
  - name: airmend-restatements
    rules:
      - alert: AirmendRestatementOverdue
        expr: |
          max by (job, pollutant, shard) (max_over_time({__name__=~"airmend_(pollutant_)?restatement_pending"}[5m])) > 0 # 5 m bridges a failover
        for: 1h
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, shard {{ $labels.shard }} has had corrections pending for 1 h, so past records may be out of date.
          runbook: The status page says what holds them up. This is expected while a long `airmend restate` makes progress.

      - alert: AirmendRestatementFailed
        expr: |
          sum by (job, pollutant, shard) (
            {__name__=~"airmend_(pollutant_)?restatement_failures_total"} unless {__name__=~"airmend_(pollutant_)?restatement_failures_total"} offset 30m
            or increase({__name__=~"airmend_(pollutant_)?restatement_failures_total"}[30m])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, a restatement failed on shard {{ $labels.shard }}. Its work stays pending and is tried again.
          runbook: The worker's log has the cause. Check that the worker may read the records and daily topics.

      - alert: AirmendHoursNotRestated
        expr: |
          sum by (job, pollutant) (
            {__name__=~"airmend_(pollutant_)?restatement_not_done_total"} unless {__name__=~"airmend_(pollutant_)?restatement_not_done_total"} offset 1h
            or increase({__name__=~"airmend_(pollutant_)?restatement_not_done_total"}[1h])
          ) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, some hours could not be restated, because the records that they rest on have expired.
          runbook: Raise the records topic's retention. docs/correcting.md says which records were left as they were.

  - name: airmend-accuracy
    rules:
      - alert: AirmendWorseThanLastValue
        expr: |
          max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_error_[um]gm3", stage="live", estimator="airmend"})
            > max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_error_[um]gm3", stage="live", estimator="last_value"})
          and max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_trials", stage="live"}) >= 500
        for: 12h
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, on this network, live fills are worse than carrying the last value forward.
          runbook: Look for misplaced or faulty stations on the status page, then run `airmend backtest` and `airmend-train`.

      - alert: AirmendIntervalsMiscalibrated
        expr: |
          (
            max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_coverage_ratio", stage="live"}) < 0.8
            or max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_coverage_ratio", stage="live"}) > 0.97
          )
          and max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?score_trials", stage="live"}) >= 500
        for: 12h
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, the 90% intervals hold far more or far fewer than 90% of readings.
          runbook: They adjust themselves within days. If this lasts, tune the model with `airmend-train`.

  - name: airmend-air
    rules:
      - alert: AirmendAlertsPaused
        expr: |
          min by (job, pollutant) ({__name__=~"airmend_(pollutant_)?alerting"}) == 0
        for: 2h
        labels: {severity: warning}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, the newest hours are too old to raise alerts, so smoke would not be reported.
          runbook: This is expected during a replay. Otherwise the feed is over 24 h late, or later than --alert-max-age.

      - alert: AirmendNetworkOutage
        expr: |
          max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?open_alerts", kind="outage"}) > 0
        for: 5m
        labels: {severity: warning, team: air-quality}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, many stations have fallen silent together.
          runbook: The status page shows which. Ask their provider; fills go on for up to 72 h without any data.

      - alert: AirmendPoorAirQuality
        expr: |
          sum by (job, pollutant) (max by (job, pollutant, shard) ({__name__=~"airmend_(pollutant_)?open_alerts", kind="air_quality"})) > 0
        for: 1m
        labels: {severity: warning, team: air-quality}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, stations are in an air quality band that alerts.
          runbook: The status page and the alerts topic name them, and say which values are measured and which estimated.

      - alert: AirmendUnconfirmedLeap
        expr: |
          max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?open_alerts", kind="unconfirmed"}) > 0
        for: 1m
        labels: {severity: warning, team: air-quality}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, a station leapt to a harmful level and then fell silent. It may be a fault, or a fire beside it.
          runbook: The status page and the alerts topic name the station and give its last reading. Check the site.

      - alert: AirmendSensorMiscalibrated
        expr: |
          max by (job, pollutant) ({__name__=~"airmend_(pollutant_)?open_alerts", kind="miscalibrated"}) > 0
        for: 5m
        labels: {severity: warning, team: air-quality}
        annotations:
          description: For {{ or $labels.pollutant "pm25" }}, a sensor's gain or offset has changed. Its readings feed no fill and raise no air quality alert.
          runbook: The status page names it. Check its calibration and its source's unit, and mute it until it is mended.
