package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// settingRule says when a queue's setting may differ between the two tables of a Change.
// A setting that has no rule may not differ.
type settingRule struct {
	// check refuses the differences that are not allowed. Without one, the statements may differ freely.
	check func(Change, ddl.SettingChange) error
	// affectsRows calls for a rehearsal.
	affectsRows bool
	// carried reports whether a rollback gives the parked table the value that the live one has got since the cutover.
	// The change is from the first to the second.
	carried func(Job, TableState, ddl.SettingChange) bool
}

var (
	// tuning changes when and how fast files are read, and never which rows they give.
	tuning = settingRule{carried: func(Job, TableState, ddl.SettingChange) bool { return true }}
	// harmless changes no row either, and no ALTER can set it.
	harmless = settingRule{}
	// judgedWhole is compared together with other settings, by a check of Change or by CheckObjects.
	judgedWhole = settingRule{}
	parsing     = settingRule{affectsRows: true}
	placing     = settingRule{check: Change.samePlacement}
	// partitioning places an ordered queue's keys, and may take columns from them.
	partitioning = settingRule{check: Change.samePlacement, affectsRows: true}
	limiting     = settingRule{check: Change.isPlainNumber, carried: isRaised}
)

var settingRules = map[string]settingRule{
	"polling_min_timeout_ms": tuning, "polling_max_timeout_ms": tuning, "polling_backoff_ms": tuning,
	"cleanup_interval_min_ms": tuning, "cleanup_interval_max_ms": tuning, "list_objects_batch_size": tuning,
	"metadata_cache_size_bytes": tuning, "metadata_cache_size_elements": tuning,
	"max_processed_files_before_commit": tuning, "max_processed_rows_before_commit": tuning,
	"max_processed_bytes_before_commit": tuning, "max_processing_time_sec_before_commit": tuning,
	"min_insert_block_size_rows_for_materialized_views": tuning, "loading_retries": tuning,
	"min_insert_block_size_bytes_for_materialized_views": tuning, "after_processing_retries": tuning,
	"use_persistent_processing_nodes": tuning, "after_processing_tag_key": tuning, "after_processing_tag_value": tuning,

	"enable_logging_to_queue_log": harmless, "enable_logging_to_s3queue_log": harmless,

	"mode": judgedWhole, ddl.PathSetting: judgedWhole, ddl.DeduplicationSetting: judgedWhole,
	"after_processing": judgedWhole, "after_processing_move_prefix": judgedWhole,
	"after_processing_move_preserve_path": judgedWhole, "after_processing_move_uri": judgedWhole,
	"after_processing_move_container": judgedWhole, "after_processing_move_connection_string": judgedWhole,
	"after_processing_move_access_key_id": judgedWhole, "after_processing_move_secret_access_key": judgedWhole,

	"bucketing_mode": placing, "partition_regex": placing, "partition_component": placing,
	"partitioning_mode": partitioning, "use_hive_partitioning": partitioning,

	"tracked_files_limit": limiting, "tracked_file_ttl_sec": limiting,

	"buckets":                {check: Change.isPlainNumber},
	"processing_threads_num": {check: Change.isPlainNumber, carried: threadsPlaceNoKey},
	ddl.HashRingSetting:      {carried: func(_ Job, t TableState, _ ddl.SettingChange) bool { return t.CanPause }},
	ddl.WatermarkSetting:     {check: Change.keepsWatermarks},
	ddl.ParallelSetting:      {check: Change.insertsInOrder},
	ddl.SelectCommitsSetting: {check: Change.commitsNoSelect},

	"persistent_processing_node_ttl_seconds": {check: Change.claimsLast, carried: tuning.carried},
}

func ruleOf(setting string) (rule settingRule, known bool) {
	if ddl.IsFormatSetting(setting) {
		return parsing, true
	}
	rule, known = settingRules[setting]
	return rule, known
}

// HasRule reports whether keepermig knows when a queue's setting may change. The name has no prefix.
func HasRule(setting string) bool {
	_, known := ruleOf(setting)
	return known
}

func (c Change) settingsHaveRules() error {
	for _, s := range c.Outgoing.SettingChanges(c.Incoming) {
		switch rule, known := ruleOf(s.Name); {
		case !known:
			return c.noRule("the setting " + s.Name)
		case rule.check != nil:
			if err := rule.check(c, s); err != nil {
				return err
			}
		}
	}
	return nil
}

// ChangesParsing reports whether the two tables differ in how they parse an object, apart from their columns.
func (c Change) ChangesParsing() bool {
	before, after := c.Outgoing.Layout(), c.Incoming.Layout()
	// A collection holds a format of its own.
	return !strings.EqualFold(before.Format, after.Format) || c.Outgoing.Collection() != c.Incoming.Collection() ||
		!strings.EqualFold(cmp.Or(before.Compression, "auto"), cmp.Or(after.Compression, "auto")) ||
		slices.ContainsFunc(c.Outgoing.SettingChanges(c.Incoming), func(s ddl.SettingChange) bool {
			rule, _ := ruleOf(s.Name)
			return rule.affectsRows
		})
}

// isPlainNumber keeps a value such as '10k', which a server may take, from being judged as another.
func (c Change) isPlainNumber(s ddl.SettingChange) error {
	if _, err := strconv.ParseFloat(cmp.Or(s.After, "0"), 64); err != nil || strings.HasPrefix(s.After, "-") {
		return c.refuse(text.Plain("Write it in digits"), "%s has %s = %s, which is not a plain number", c.incoming(),
			s.Name, s.After)
	}
	return nil
}

func (c Change) samePlacement(s ddl.SettingChange) error {
	unset := map[string]string{"bucketing_mode": "path", "partitioning_mode": "none", "use_hive_partitioning": "0"}
	before, after := ddl.AsNumber(cmp.Or(s.Before, unset[s.Name])), ddl.AsNumber(cmp.Or(s.After, unset[s.Name]))
	if c.Queue.Mode != s3queue.Ordered || before == after {
		return nil
	}
	return c.misplaces("Give the file the present value",
		fmt.Sprintf("%s is %.60q and would be %.60q", s.Name, before, after))
}

// keepsWatermarks lets a parked table have the setting, since its tree is there already.
func (c Change) keepsWatermarks(s ddl.SettingChange) error {
	if c.Queue.Mode != s3queue.Ordered || s.After == "" || c.Undo {
		return nil
	}
	return fault.Refuse(text.Hintf("Leave it as it is. To pass over files, see %s", text.Keepermig("plan skip --help")),
		"the file changes %s, which has an effect only on a new queue; %s keeps its "+
			"watermarks", s.Name, c.Table.FullName())
}

func (c Change) insertsInOrder(s ddl.SettingChange) error {
	if c.Queue.Mode != s3queue.Ordered || !ddl.IsOn(s.After) {
		return nil
	}
	return c.refuse(text.Plain("Take that setting out of the file"),
		"%s would have %s, with which an ordered queue duplicates rows", c.incoming(), s.Name)
}

func (c Change) commitsNoSelect(s ddl.SettingChange) error {
	if !ddl.IsOn(s.After) {
		return nil
	}
	return c.refuse(text.Plain("Take that setting out of the file. ALTER TABLE can turn it on after prune"),
		"%s would have %s, with which any SELECT takes files from the views", c.incoming(), s.Name)
}

func (c Change) claimsLast(s ddl.SettingChange) error {
	const anHour = 3600 // the shortest that any release has had by default
	seconds, err := strconv.ParseFloat(cmp.Or(s.After, "0"), 64)
	if c.Undo || (err == nil && (seconds == 0 || seconds >= min(anHour, c.Table.ClaimTTL.Seconds()))) {
		return nil
	}
	return fault.Refuse(fmt.Sprintf("Give it at least %d", anHour),
		"with %s = %s, a claim could expire while its file is being read, and another replica would read the file too",
		s.Name, s.After)
}

// falls reports whether a limit gets tighter. Zero is no limit.
func falls(before, after int64) bool { return after != 0 && (before == 0 || after < before) }

func isRaised(_ Job, _ TableState, s ddl.SettingChange) bool {
	with := func(value string) s3queue.Metadata {
		return s3queue.Declared(func(name string) string { return map[string]string{s.Name: value}[name] })
	}
	before, after := with(s.Before), with(s.After)
	return falls(after.Limit, before.Limit) || falls(after.TTLSeconds, before.TTLSeconds)
}

// threadsPlaceNoKey is false where the number of threads stands in for that of the buckets.
func threadsPlaceNoKey(j Job, _ TableState, _ ddl.SettingChange) bool {
	m, _ := s3queue.ParseMetadata([]byte(j.Metadata))
	return m.Mode != s3queue.Ordered || m.Buckets != 0
}

// CarriedBack lists the settings that someone has changed on a replica's live table since the cutover,
// and that a rollback has yet to give the parked table.
func (j Job) CarriedBack(t TableState) (settings []ddl.Setting) {
	if t.New.Table == nil || t.New.Name != t.Name {
		return nil
	}
	atCutover := t.DDL
	if j.Alteration != nil {
		atCutover = j.Alteration.DDL
	}
	then, errThen := ddl.Parse(atCutover)
	live, errLive := ddl.Parse(t.New.Table.DDL)
	parked, errParked := ddl.Parse(t.parkedDDL())
	if cmp.Or(errThen, errLive, errParked) != nil {
		return nil
	}
	for _, s := range parked.SettingChanges(live) {
		rule, _ := ruleOf(s.Name)
		isNew := s.After != "" && ddl.AsNumber(s.After) != ddl.AsNumber(then.Setting(s.Name))
		if isNew && rule.carried != nil && rule.carried(j, t, s) {
			settings = append(settings, live.Literal(s.Name))
		}
	}
	return settings
}
