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
    # Imports run one way:
    # s3queue, keeper <- the readers <- plan <- protocol <- dryrun, apply <- live, report <- cmd.
    depguard:
      rules:
        s3queue:
          files: ["**/s3queue/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/dchest/siphash
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/base/text
          deny: &no-io
            - { pkg: os, desc: this package does no I/O }
            - { pkg: net, desc: this package does no I/O }
        keeper:
          files: ["**/keeper/*.go", "!$test"]
          deny:
            - { pkg: github.com/keepermig/keepermig, desc: keeper knows nothing of queues }
        readers:
          files: ["**/internal/{audit,bucket,choice,clickhouse,connect,ddl,drain,fault,lag,latency,progress,serverconfig,survey,text,tree,why}/*.go", "!$test"]
          deny:
            - { pkg: github.com/keepermig/keepermig/plan, desc: reading a cluster knows nothing of plans }
            - { pkg: github.com/keepermig/keepermig/dryrun, desc: reading a cluster knows nothing of plans }
            - { pkg: github.com/keepermig/keepermig/internal/run/protocol, desc: reading a cluster knows nothing of plans }
            - { pkg: github.com/keepermig/keepermig/internal/run/apply, desc: reading a cluster knows nothing of plans }
            - { pkg: github.com/keepermig/keepermig/internal/run/live, desc: reading a cluster knows nothing of plans }
            - { pkg: github.com/keepermig/keepermig/internal/show/report, desc: reading a cluster knows nothing of plans }
        plan:
          files: ["**/plan/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/google/uuid
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base/ddl
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/base/text
          deny: *no-io
        planning:
          files: ["**/internal/{overview,planner,pressure,statement,vet}/*.go", "!$test"]
          deny:
            - { pkg: github.com/keepermig/keepermig/dryrun, desc: only commands run a plan }
            - { pkg: github.com/keepermig/keepermig/internal/run/protocol, desc: only commands run a plan }
            - { pkg: github.com/keepermig/keepermig/internal/run/apply, desc: only commands run a plan }
            - { pkg: github.com/keepermig/keepermig/internal/run/live, desc: only commands run a plan }
            - { pkg: github.com/keepermig/keepermig/internal/show/report, desc: only commands run a plan }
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
            - github.com/keepermig/keepermig/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/base/ddl
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/planning/statement
            - github.com/keepermig/keepermig/internal/base/text
        dryrun:
          files: ["**/dryrun/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/keepermig/keepermig/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/planning/overview
            - github.com/keepermig/keepermig/internal/run/protocol
            - github.com/keepermig/keepermig/internal/base/text
          deny: *no-io
        apply:
          files: ["**/internal/run/apply/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/keepermig/keepermig/keeper
            - github.com/keepermig/keepermig/plan
            - github.com/keepermig/keepermig/s3queue
            - github.com/keepermig/keepermig/internal/run/audit
            - github.com/keepermig/keepermig/internal/base/fault
            - github.com/keepermig/keepermig/internal/run/protocol
            - github.com/keepermig/keepermig/internal/base/text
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
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
