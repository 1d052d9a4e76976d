package tests

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

type nodes = map[string]string

// The keys of the metadata node, as the source of two releases writes them that the lab cannot run.
const (
	keysOf243 = `"s3queue_tracked_files_limit":1000,"s3queue_tracked_file_ttl_sec":0,"s3queue_total_shards_num":%d,` +
		`"s3queue_processing_threads_num":2`
	keysOf25 = `"tracked_files_limit":1000,"tracked_files_ttl_sec":0,"buckets":%d,"processing_threads_num":16,` +
		`"last_processed_file":"","loading_retries":10`
)

func oldTree(mode s3queue.Mode, keys string, count int, more nodes) nodes {
	tree := nodes{
		"metadata": fmt.Sprintf(`{"after_processing":"keep","mode":"%s","format_name":"CSV",`+
			`"columns":"columns format version: 1\n1 columns:\n`+"`a`"+` String\n",`+keys+`}`, mode, count),
		"processing": "", "failed": "",
	}
	if mode == s3queue.Unordered {
		for _, key := range []string{"in/1.csv", "in/2.csv"} {
			tree["processed/"+s3queue.NodeName(key)] = filePayload(key)
		}
	}
	maps.Copy(tree, more)
	return tree
}

func TestTreesOfOlderServers(t *testing.T) {
	// Any detached table could own a tree that has no registry.
	o := onOwn(t, lab.Options{Replicas: 1})
	mark := filePayload("in/2.csv")
	// Before 25.4 an entry names no server.
	const entryOf2410 = "0\nch-1\n" + ghostUUID + "\n"
	trees := map[string]nodes{
		"/old/24.3-unordered": oldTree(s3queue.Unordered, keysOf243, 1, nil),
		"/old/24.3-threads":   oldTree(s3queue.Ordered, keysOf243, 1, nodes{"processed/0": mark, "processed/1": mark}),
		"/old/24.3-shards": oldTree(s3queue.Ordered, keysOf243, 2, nodes{
			"shards/shard0": "", "shards/shard1": "", "processed/0": mark, "processed/3": mark,
		}),
		"/old/25.3-unordered": oldTree(s3queue.Unordered, keysOf25, 0, nodes{
			"registry": entryOf2410, "processing/" + s3queue.NodeName("in/3.csv") + "_processing_id": "x",
		}),
	}
	named := []string{"--older-than", "0s"}
	for root, tree := range trees {
		for rel, data := range tree {
			o.put("default", root+"/"+rel, data)
		}
		named = append(named, "--path", root)
	}
	before := o.dump("default", "/old")
	found := o.inspect(named...).Queues
	for _, q := range found {
		files := strings.Count(fmt.Sprint(trees[q.Path]), "file_path")
		code := s3queue.UnknownOwner
		if trees[q.Path]["registry"] != "" {
			code = s3queue.OrphanTree
		}
		if len(found) != len(trees) || len(q.Findings) != 1 || q.Findings[0].Code != code ||
			q.Znodes != int64(len(o.dump("default", q.Path))) || q.Processed != int64(files) || q.Processing != 0 ||
			q.Limit != 1000 {
			t.Errorf("of %d trees: %+v", len(found), q)
		}
	}

	named = append(named, noOwner)
	o.clean(named...)
	o.ok(applyPlan...)
	for root, tree := range trees {
		// Unless its registry names the owners, one may come back, so the fence stays until it is named again.
		left := o.dump("default", root)
		_, open := left[root+"/processing"]
		if open || strings.Contains(fmt.Sprint(left), "file_path") || (len(left) > 0) != (tree["registry"] == "") {
			t.Errorf("left: %v", left)
		}
	}
	again := []string{"plan", "clean", "-o", "again.json", "--older-than", "0s", noOwner}
	for root, tree := range trees {
		if tree["registry"] == "" {
			again = append(again, "--path", root)
		}
	}
	o.ok(again...)
	o.ok("apply", "again.json", "--yes")
	if len(o.dump("default", "/old")) > 1 {
		t.Fatalf("left: %v", o.dump("default", "/old"))
	}

	for job := range len(trees) {
		o.restore(fmt.Sprintf("%s.run/%03d-*.backup", planFile, job+1))
	}
	restored := o.dump("default", "/old")
	for path, data := range before {
		if (strings.Contains(data, "file_path") || strings.HasSuffix(path, "/metadata")) && restored[path] != data {
			t.Errorf("%s has not come back", path)
		}
	}
}
