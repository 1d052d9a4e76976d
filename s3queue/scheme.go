package s3queue

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/dchest/siphash"
)

// Scheme is how an ordered queue spreads its keys over watermarks.
type Scheme struct {
	// Buckets counts the watermarks. With partitions it counts the parent nodes of the watermarks.
	Buckets int64
	// Sharded is set for the layout before 24.6, which keeps the watermarks as processed/N.
	Sharded bool

	byPartition bool
	// partition is nil for a queue without partitions.
	partition func(key string) string
}

// ParseScheme reads a metadata node. If it returns an error, the watermark of a key cannot be worked out.
func ParseScheme(data []byte) (Scheme, error) {
	m, err := ParseMetadata(data)
	if err != nil {
		return Scheme{}, err
	}
	keys, _ := metadataKeys(data)
	s := Scheme{Buckets: m.BucketCount(), byPartition: strings.EqualFold(keys["bucketing_mode"], "partition")}
	if shards, err := strconv.ParseInt(keys["total_shards_num"], 10, 16); err == nil && m.Buckets == 0 {
		s.Buckets = max(1, shards) * min(s.Buckets, 1<<32)
		s.Sharded = s.Buckets > 1
	}
	switch mode := strings.ToLower(cmp.Or(keys["partitioning_mode"], "none")); mode {
	case "none":
	case "hive":
		s.partition = hivePartition
	case "regex":
		s.partition, err = regexPartition(keys["partition_regex"], keys["partition_component"])
	default:
		err = fmt.Errorf("the partitioning mode %.40q is not known", mode)
	}
	return s, err
}

// WatermarkOf returns the node that holds the watermark with which the queue compares a key.
func (s Scheme) WatermarkOf(key string) string {
	partition := s.PartitionOf(key)
	hashed := key
	if s.byPartition {
		hashed = partition
	}
	node := ProcessedNode
	if s.Buckets > 1 {
		node = s.bucketNode(int64(siphash.Hash(0, 0, []byte(hashed)) % uint64(s.Buckets)))
	}
	if partition == "" {
		return node
	}
	return node + "/" + partition
}

// PartitionOf returns a key's partition, or "" if the key is in none.
func (s Scheme) PartitionOf(key string) string {
	if s.partition == nil {
		return ""
	}
	return s.partition(key)
}

// LockOf returns the lock of a key's bucket, or "" if the queue has no buckets.
func (s Scheme) LockOf(key string) string {
	bucket, _, _ := strings.Cut(s.WatermarkOf(key), "/"+ProcessedNode)
	if !strings.HasPrefix(bucket, BucketsNode+"/") {
		return ""
	}
	return bucket + "/lock"
}

// bucketNode is the watermark of one of several buckets.
func (s Scheme) bucketNode(bucket int64) string {
	if s.Sharded {
		return ProcessedNode + "/" + strconv.FormatInt(bucket, 10)
	}
	return BucketsNode + "/" + strconv.FormatInt(bucket, 10) + "/" + ProcessedNode
}

// IsShard reports whether a node is a watermark of the layout before 24.6.
func (s Scheme) IsShard(rel string) bool {
	name, under := strings.CutPrefix(rel, ProcessedNode+"/")
	n, err := strconv.ParseInt(name, 10, 64)
	return s.Sharded && under && err == nil && n >= 0 && n < s.Buckets
}

var hiveEscapes = strings.NewReplacer("_", "__", "/", "_")

// hivePartition returns the part of a key from its first directory of the form name=value to its last, escaped for use
// as a node's name.
func hivePartition(key string) string {
	dirs := strings.Split(key, "/")
	first, last := -1, -1
	for i, dir := range dirs[:len(dirs)-1] {
		if strings.Index(dir, "=") > 0 {
			if first < 0 {
				first = i
			}
			last = i
		}
	}
	if first < 0 {
		return ""
	}
	return hiveEscapes.Replace(strings.Join(dirs[first:last+1], "/"))
}

func regexPartition(expression, component string) (func(key string) string, error) {
	pattern, err := regexp.Compile(expression)
	if err != nil || pattern.SubexpIndex(component) < 0 {
		return nil, fmt.Errorf("partition_regex %.100q cannot be read, or has no group %.40q", expression, component)
	}
	return func(key string) string {
		if match := pattern.FindStringSubmatch(path.Base(key)); match != nil {
			return match[pattern.SubexpIndex(component)]
		}
		return ""
	}, nil
}
