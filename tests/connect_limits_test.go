package tests

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestOversizedInputIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	o := &operator{T: t, dir: t.TempDir()}
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d {a: *a%d, b: *a%[2]d, c: *a%[2]d, d: *a%[2]d, e: *a%[2]d}\n", i, i-1)
	}
	zeros := must(zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)))(t).EncodeAll(bytes.Repeat([]byte{0xff}, 1<<20), nil)
	config, planned, backup := "inspect --server-config ", "status ", "plan restore --from "
	for command, content := range map[string]string{
		config + "deep.xml":   "<clickhouse>" + strings.Repeat("<a>", 500_000),
		config + "wide.xml":   "<clickhouse>" + strings.Repeat("<a/>", 490_000) + "</clickhouse>",
		config + "entity.xml": `<!DOCTYPE a [<!ENTITY e SYSTEM "config.xml">]><clickhouse>&e;</clickhouse>`,
		config +
			"circle.xml": `<clickhouse><include_from>circle.xml</include_from><a><b incl="a"/></a><zookeeper incl="a"/>
				</clickhouse>`,
		config + "deep.yaml":   strings.Repeat("[", 150_000),
		config + "wide.yaml":   "a: [" + strings.Repeat("x,", 900_000) + "]",
		config + "laughs.yaml": laughs,
		config + "self.yaml":   "a: &a {b: *a}",
		config + "/dev/zero":   "",
		planned + "deep.json":  strings.Repeat(`{"jobs":[`, 1_000_000),
		planned + "wide.json": `{"format":"keepermig-plan","version":1,"jobs":[` + strings.Repeat("{},", 5_000_000) +
			"{}]}",
		planned + "views.json": `{"format":"keepermig-plan","version":1,"jobs":[{"tables":[` +
			strings.Repeat("null,", 3_000_000) + "{}]}]}",
		planned + "/dev/zero":  "",
		backup + "bomb.backup": "keepermig-backup 1\n" + strings.Repeat(string(zeros), 20_000),
		backup + "/dev/zero":   "",
	} {
		args := strings.Fields(command)
		if content != "" {
			o.write(args[len(args)-1], content)
		}
		// The cap is on the data segment, since Go reserves address space that it never uses.
		cmd := exec.CommandContext(t.Context(), "sh",
			append([]string{"-c", `ulimit -d 300000 && ulimit -t 20 && exec "$0" "$@"`, binary}, args...)...)
		cmd.Dir = o.dir
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || bytes.Count(out, []byte("\n")) != 1 {
			t.Errorf("%s: exit %d: %.300s", command, cmd.ProcessState.ExitCode(), out)
		}
	}
}
