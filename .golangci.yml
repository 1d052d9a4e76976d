version: "2"

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - os.Remove
        - os.RemoveAll
        - (io.Closer).Close
        - (*os.File).Close
        - (*github.com/google/renameio/v2.PendingFile).Cleanup
        - (net.Conn).Close
        - (github.com/ClickHouse/clickhouse-go/v2/lib/driver.Rows).Close
    forbidigo:
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After.*|New.*|Tick)$', msg: the protocol has no clock }
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    lll:
      line-length: 120
      tab-width: 4
    # Imports run one way, in the order of the table in docs/architecture.md.
    depguard:
      rules:
        base:
          files: ["**/internal/base/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: base is below all else }
        s3queue:
          files: ["**/s3queue/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/dchest/siphash
            - github.com/keepermig/keepermig/internal/base/ddl
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/base/text
          deny: &no-io
            - { pkg: os, desc: this package does no I/O }
            - { pkg: net, desc: this package does no I/O }
        keeper:
          files: ["**/keeper/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base/wait
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: keeper knows nothing of queues }
        cluster:
          files: ["**/internal/cluster/**", "**/internal/run/audit/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/cluster
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/s3queue
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: reading a cluster knows nothing of plans }
        plan:
          files: ["**/internal/plan/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base/ddl
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/base/text
          deny: *no-io
        diagnosis:
          files: ["**/internal/diagnosis/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/cluster
            - github.com/keepermig/keepermig/internal/diagnosis
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/s3queue
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: a diagnosis only reads }
        planning:
          files: ["**/internal/planning/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/cluster
            - github.com/keepermig/keepermig/internal/diagnosis
            - github.com/keepermig/keepermig/internal/op
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/s3queue
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: planning runs no plan }
        op:
          files: ["**/internal/op/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/cluster
            - github.com/keepermig/keepermig/internal/diagnosis
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/internal/run/protocol
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/s3queue
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: an operation runs no plan }
        protocol:
          files: ["**/internal/run/protocol/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - errors
            - fmt
            - maps
            - slices
            - strings
            - time
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base/ddl
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/base/text
        dryrun:
          files: ["**/dryrun/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/op
            - github.com/keepermig/keepermig/internal/run/protocol
          deny: *no-io
        apply:
          files: ["**/internal/run/apply/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/internal/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base
            - github.com/keepermig/keepermig/internal/run/audit
            - github.com/keepermig/keepermig/internal/run/protocol
        show:
          files: ["!**/internal/show/**", "!**/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/keepermig/keepermig/internal/show, desc: only the command shows results }
        drivers:
          files: ["!**/keeper/*.go", "!**/internal/cluster/clickhouse/*.go", "!**/tests/**", "!$test"]
          deny:
            - { pkg: github.com/go-zookeeper/zk, desc: go through the keeper package }
            - { pkg: github.com/ClickHouse/clickhouse-go, desc: go through internal/cluster/clickhouse }
        product:
          files: ["!**/tests/**", "!$test"]
          deny:
            - { pkg: github.com/keepermig/keepermig/tests, desc: the lab is not part of the product }
  exclusions:
    rules:
      - { linters: [forbidigo], path-except: ^internal/run/protocol/ }

formatters:
  enable: [gofmt, gci]
  settings:
    gci:
      sections: [standard, default, prefix(github.com/keepermig/keepermig)]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
