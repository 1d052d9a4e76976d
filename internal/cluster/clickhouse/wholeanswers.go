package clickhouse

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// wholeAnswers holds every setting by which a profile could shorten an answer
// without an error, with the value at which it does not.
var wholeAnswers = map[string]string{
	"limit": "0", "offset": "0", "additional_result_filter": "", "additional_table_filters": "{}",
	"read_overflow_mode": "throw", "read_overflow_mode_leaf": "throw", "result_overflow_mode": "throw",
	"timeout_overflow_mode": "throw", "sort_overflow_mode": "throw", "set_overflow_mode": "throw",
	"group_by_overflow_mode": "throw", "distinct_overflow_mode": "throw",
}

// demandWholeAnswers overrides the settings of wholeAnswers in all later queries. If our user may not change them, it
// returns the server's message. A server always lets a user set a setting to its present value.
func (r *Replica) demandWholeAnswers(ctx context.Context) (stuck string, err error) {
	// A SELECT removes limit and offset from its settings, so system.settings never shows their values. They are
	// therefore always sent.
	overrides := clickhouse.Settings{"limit": "0", "offset": "0"}
	ask := Statement{
		SQL: "SELECT name, value FROM system.settings WHERE name IN " +
			ddl.Strings(slices.Sorted(maps.Keys(wholeAnswers))),
	}
	ask.settings = clickhouse.Settings{}
	for name, value := range wholeAnswers {
		ask.settings[name] = value
	}
	err = r.query(ctx, helloTimeout, ask, func(scanner) error { return nil })
	if e, is := errors.AsType[*Error](err); is && (e.Code == codeReadOnly || e.Code == codeFixedSetting) {
		return e.Message, nil
	}
	if err != nil {
		return "", err
	}
	// What the profile has at a harmless value need not be sent each time.
	ask.settings = maps.Clone(overrides)
	harmless := map[string]bool{}
	err = r.query(ctx, helloTimeout, ask, func(scan scanner) error {
		var name, value string
		err := scan(&name, &value)
		harmless[name] = value == wholeAnswers[name]
		return err
	})
	for name, value := range wholeAnswers {
		if !harmless[name] {
			overrides[name] = value
		}
	}
	r.overrides.Store(&overrides)
	return "", err
}

// settingsFor adds the overrides to a statement's own settings.
func (r *Replica) settingsFor(s Statement) clickhouse.Settings {
	overrides := r.overrides.Load()
	if overrides == nil {
		return s.settings
	}
	all := maps.Clone(*overrides)
	maps.Copy(all, s.settings)
	return all
}
