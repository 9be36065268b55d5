version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      ignore-rules: [ect] # as in Not-ECT
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true # some apply on other architectures only
    # Imports go one way. Each rule denies all of internal/, and then allows what lies below its packages.
    depguard:
      rules:
        public:
          list-mode: lax
          files: ["**/icrc/*.go", "**/roce/*.go", "**/store/**", "**/api/ringtap/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/platform/access
            - github.com/ringtap/ringtap/internal/platform/statefile
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: the public packages stand alone
        platform:
          list-mode: lax
          files: ["**/internal/platform/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/platform
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: platform knows nothing of packets
        source:
          list-mode: lax
          files: ["**/internal/source/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/source
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        engine:
          list-mode: lax
          files: ["**/internal/engine/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/engine
            - github.com/ringtap/ringtap/internal/platform
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        p4rt:
          list-mode: lax
          files: ["**/internal/p4rt/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/p4rt
            - github.com/ringtap/ringtap/internal/platform
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        query:
          list-mode: lax
          files: ["**/internal/query/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/platform/conf
            - github.com/ringtap/ringtap/internal/platform/names
            - github.com/ringtap/ringtap/internal/platform/statefile
            - github.com/ringtap/ringtap/internal/platform/units
            - github.com/ringtap/ringtap/internal/query
            - github.com/ringtap/ringtap/internal/source/ipproto
            - github.com/ringtap/ringtap/internal/source/psn
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: a question knows no terminal, flag or output format
            - pkg: github.com/spf13
              desc: a question knows no flag
        output:
          list-mode: lax
          files: ["**/internal/output/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/collector/message
            - github.com/ringtap/ringtap/internal/output
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/query
            - github.com/ringtap/ringtap/internal/source
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        console:
          list-mode: lax
          files: ["**/internal/console/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/console
            - github.com/ringtap/ringtap/internal/output
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/query
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: the console asks the questions, and has no logic of its own about packets
        collector:
          list-mode: lax
          files: ["**/internal/collector/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/collector
            - github.com/ringtap/ringtap/internal/engine
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/query
            - github.com/ringtap/ringtap/internal/source
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        collector-state:
          list-mode: lax
          files: ["**/internal/collector/*.go", "**/internal/collector/books/*.go", "!$test"]
          deny:
            - pkg: github.com/ringtap/ringtap/api
              desc: the collector's state is plain Go types, and service/ adapts them
            - pkg: google.golang.org
              desc: the collector's state is plain Go types, and service/ adapts them
        controller:
          list-mode: lax
          files: ["**/internal/controller/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/collector/message
            - github.com/ringtap/ringtap/internal/controller
            - github.com/ringtap/ringtap/internal/p4rt
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/source/ipproto
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        controller-plan:
          list-mode: lax
          files: ["**/internal/controller/plan/**", "!$test"]
          deny:
            - pkg: context
              desc: the plan is pure, and the workers make the calls
            - pkg: log
              desc: the plan is pure, and the workers make the calls
            - pkg: os
              desc: the plan is pure, and the workers make the calls
            - pkg: google.golang.org/grpc
              desc: the plan is pure, and the workers make the calls
        softswitch:
          list-mode: lax
          files: ["**/internal/softswitch/**", "!$test"]
          allow:
            - github.com/ringtap/ringtap/internal/engine
            - github.com/ringtap/ringtap/internal/p4rt
            - github.com/ringtap/ringtap/internal/platform
            - github.com/ringtap/ringtap/internal/softswitch
            - github.com/ringtap/ringtap/internal/source
          deny:
            - pkg: github.com/ringtap/ringtap/internal
              desc: docs/architecture.md gives the direction of imports
        programs:
          list-mode: lax
          files: ["**/cmd/**", "**/internal/demo/**", "!**/p4src/**", "!$test"]
          deny:
            - pkg: github.com/ringtap/ringtap/internal/dev
              desc: lab, benchmark and test code is never linked into the programs
  exclusions:
    generated: strict
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
