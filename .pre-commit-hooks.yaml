- id: riskset-audit
  name: riskset audit
  description: Check study files for look-ahead and other faults of timing, without opening any data.
  entry: riskset audit --spec-only --quiet
  language: python
  types: [yaml]
  files: ^(configs|studies)/|(^|[/.])study\.ya?ml$
