package s3queue

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// DraftMetadata returns as much of a tree's metadata as the table's statement shows. While the tree is missing, that is
// enough to tell which watermark each key belongs to. The draft is never written to Keeper, since only a server can
// describe the columns.
func (t Table) DraftMetadata() ([]byte, error) {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return nil, err
	}
	m, partitioning := Declared(create.Setting), create.Setting("partitioning_mode")
	if m.Mode == Ordered && ddl.IsOn(create.Setting("use_hive_partitioning")) {
		partitioning = cmp.Or(partitioning, "hive")
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	return json.Marshal(map[string]string{
		"mode": string(m.Mode), "format_name": cmp.Or(create.Format(), "auto"), "after_processing": m.AfterProcessing,
		"tracked_files_limit": number(m.Limit), "tracked_files_ttl_sec": number(m.TTLSeconds),
		"buckets": number(m.Buckets), "processing_threads_num": number(cmp.Or(m.Threads, t.Threads)),
		"last_processed_file": create.Setting(ddl.WatermarkSetting), "bucketing_mode": create.Setting("bucketing_mode"),
		"partitioning_mode": partitioning, "partition_regex": create.Setting("partition_regex"),
		"partition_component": create.Setting("partition_component"),
	})
}

var describedColumn = regexp.MustCompile("(?m)^`((?:[^`\\\\]|\\\\.)*)` ")

// ColumnsIn names the columns that a metadata node describes.
func ColumnsIn(metadata []byte) (names []string) {
	keys, _ := metadataKeys(metadata)
	for _, match := range describedColumn.FindAllStringSubmatch(keys["columns"], -1) {
		names = append(names, strings.NewReplacer(`\\`, `\`, "\\`", "`").Replace(match[1]))
	}
	return names
}
