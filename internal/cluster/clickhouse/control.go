package clickhouse

import (
	"context"
	"errors"
	"maps"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Statement is SQL to be run.
type Statement struct {
	SQL string
	// Secrets are the texts in SQL that no error may repeat.
	Secrets []string
	// Logged says that the statement is for a Replicated database. Exec then returns once this server has run it, and
	// does not wait for the other replicas.
	Logged bool
	// FixesUUID says that the statement is a CREATE with an explicit UUID. A Replicated database accepts that only with
	// a setting, which Exec then sends.
	FixesUUID bool

	settings clickhouse.Settings
}

// The settings that Exec sends.
const (
	tagSetting   = "log_comment"
	explicitUUID = "database_replicated_allow_explicit_uuid"
	hiveSetting  = "allow_experimental_object_storage_queue_hive_partitioning"
)

// ErrHidden is returned for a statement that still has the mask in place of a secret. The server would use the mask as
// the secret.
var ErrHidden = errors.New("refusing to send a statement that has " + ddl.Hidden + " in place of a secret")

// Exec runs a statement that changes something. The tag goes into log_comment,
// which is how a later run finds a statement that outlived its sender. Callers
// check the effect: an error does not prove that there was none.
func (r *Replica) Exec(ctx context.Context, tag string, s Statement, hivePartitioned bool) error {
	if create, err := ddl.Parse(s.SQL); err == nil && create.HasHidden() {
		return ErrHidden
	}
	given := s.settings
	s.settings = clickhouse.Settings{tagSetting: tag}
	maps.Copy(s.settings, given)
	if hivePartitioned {
		s.settings[hiveSetting] = 1
	}
	if s.Logged && s.FixesUUID {
		s.settings[explicitUUID] = 1
	}
	if s.Logged {
		s.settings[ddlTimeout] = 0
	}
	if shutsATableDown(s.SQL) {
		r.shutdowns.begin()
		defer r.shutdowns.end()
	}
	return r.query(ctx, longTimeout, s, nil)
}

// Busy reports whether a statement with the tag is still running.
func (r *Replica) Busy(ctx context.Context, tag string) (bool, error) {
	var running uint64
	err := r.one(ctx, "SELECT count() FROM system.processes WHERE Settings['log_comment'] = "+ddl.String(tag), &running)
	return running > 0, err
}
