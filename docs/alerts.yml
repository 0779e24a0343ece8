# Prometheus rules for a scrape job named trimtab. observability.md says what to do about each.
groups:
  - name: trimtab
    rules:
      - alert: TrimtabDown
        expr: up{job="trimtab"} == 0 or absent(up{job="trimtab"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The API or its database does not answer, or the scraper's token has expired."}
      - alert: TrimtabLogBroken
        expr: min(trimtab_log_bad_entry > 0)
        labels: {severity: critical}
        annotations: {summary: 'The audit log fails its check at entry {{ $value | printf "%.0f" }}.'}
      - alert: TrimtabLogUnguarded
        expr: min(trimtab_log_guarded) == 0
        labels: {severity: critical}
        annotations: {summary: The database no longer keeps the audit log append-only.}
      - alert: TrimtabLogUnverified
        expr: time() - max(trimtab_log_verified_timestamp_seconds) > 86400
        for: 1d
        labels: {severity: warning}
        annotations: {summary: No check of the whole audit log has ended for a day.}
      - alert: TrimtabServerErrors
        expr: sum(increase(trimtab_server_errors_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: Requests were answered with a 5xx in the last ten minutes.}
      - alert: TrimtabSlow
        expr: histogram_quantile(0.95, sum by (le, route) (rate(trimtab_request_seconds_bucket{method="GET", route!="/v1/audit/export"}[10m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Reading {{ $labels.route }} is slow."}
      - alert: TrimtabQueueStalled
        expr: max by (queue) (trimtab_queue_age_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A job has waited half an hour in the {{ $labels.queue }} queue."}
      - alert: TrimtabProposalWaiting
        expr: max(trimtab_pending_age_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations: {summary: A proposal has waited four hours for a risk officer.}
      - alert: TrimtabModelFault
        expr: max by (cause) (increase(trimtab_fallbacks_total{cause!="no_approved_model"}[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "A proposal fell back to equal weight: {{ $labels.cause }}."}
      - alert: TrimtabHalted
        expr: max(trimtab_halts) > 0
        labels: {severity: info}
        annotations: {summary: Trading is halted.}
      - alert: TrimtabNotificationsStuck
        expr: max(trimtab_undelivered_age_seconds) > 900
        labels: {severity: warning}
        annotations: {summary: A webhook or an e-mail has been undelivered for fifteen minutes.}
      - alert: TrimtabBackupOld
        expr: time() - max(trimtab_backup_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations: {summary: No backup has been made for two days.}
