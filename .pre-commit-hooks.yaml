- id: dshpm-preview
  name: dshpm preview
  description: Check that a set-up file applies to a new DSH profile. It needs no DSH, no profile and no secrets.
  # -P keeps Python from importing the repository's own files.
  entry: python -P -m dsh_pm.pre_commit
  language: python
  files: ^dshpm\.(yml|lock\.yaml)$
  require_serial: true
- id: dshpm-lint
  name: dshpm lint
  description: Check a DSH plugin, as it would be published, against every known DSH.
  entry: dshpm lint
  language: python
  files: \.([cm]?[jt]sx?|json|ya?ml)$|(^|/)\.(npm|git)ignore$
  pass_filenames: false
