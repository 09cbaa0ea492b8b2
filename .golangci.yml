version: "2"

run:
  build-tags: [e2e, vm]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  exclusions:
    presets: [std-error-handling]
  settings:
    # Which of our packages each may import. Tests may reach further, but
    # nothing outside e2e may import e2e.
    depguard:
      rules:
        e2e:
          list-mode: lax
          files: ["!${base-path}/e2e/**"]
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle/e2e, desc: nothing imports e2e}
        judge:
          list-mode: lax
          files: ["${base-path}/e2e/judge/**"]
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: the judge shares no code with what it judges}
        generator:
          list-mode: lax
          files: ["${base-path}/generator/**", "!$test"]
          allow:
            - github.com/rekindle-k8s/rekindle/generator
            - github.com/rekindle-k8s/rekindle/internal/plan
            - github.com/rekindle-k8s/rekindle/internal/textfile
            - github.com/rekindle-k8s/rekindle/pki
            - github.com/rekindle-k8s/rekindle/profiles
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: "generator may import only pki, profiles, internal/plan and internal/textfile"}
        firstboot:
          list-mode: lax
          files: ["${base-path}/firstboot/**", "!$test"]
          allow:
            - github.com/rekindle-k8s/rekindle/firstboot
            - github.com/rekindle-k8s/rekindle/internal/bucket
            - github.com/rekindle-k8s/rekindle/internal/drain
            - github.com/rekindle-k8s/rekindle/internal/durable
            - github.com/rekindle-k8s/rekindle/internal/nodeapi
            - github.com/rekindle-k8s/rekindle/internal/objects
            - github.com/rekindle-k8s/rekindle/internal/plan
            - github.com/rekindle-k8s/rekindle/internal/quorum
            - github.com/rekindle-k8s/rekindle/pki
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: "firstboot may import only pki, and internal's bucket, drain, durable, nodeapi, objects, plan and quorum"}
        pki:
          list-mode: lax
          files: ["${base-path}/pki/**", "!$test"]
          allow: [github.com/rekindle-k8s/rekindle/pki]
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: pki imports nothing of ours}
        profiles:
          list-mode: lax
          files: ["${base-path}/profiles/**", "!$test"]
          allow: [github.com/rekindle-k8s/rekindle/profiles]
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: profiles imports nothing of ours}
        contracts:
          list-mode: lax
          files: ["${base-path}/internal/plan/**", "${base-path}/internal/nodeapi/**", "!$test"]
          allow:
            - github.com/rekindle-k8s/rekindle/internal/nodeapi
            - github.com/rekindle-k8s/rekindle/internal/plan
            - github.com/rekindle-k8s/rekindle/pki
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle, desc: the contracts may import only pki and each other}
        operator:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny:
            - {pkg: github.com/rekindle-k8s/rekindle/firstboot, desc: the operator's side does not import firstboot}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
