package tests

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/tests/lab"
)

// operator runs keepermig as a DBA would: in a directory, with variables set.
// Every output and every file that it leaves is searched for secrets.
type operator struct {
	*testing.T
	cluster *lab.Cluster
	dir     string
	env     []string
	secrets []string
	// program, if set, runs in place of the one that is being tested.
	program string
}

func newOperator(t *testing.T, c *lab.Cluster) *operator {
	t.Helper()
	o := &operator{T: t, cluster: c, dir: t.TempDir(), env: c.Env(), secrets: []string{lab.SecretKey, "p4ss"}}
	t.Cleanup(o.searchFiles)
	return o
}

// onShared makes the test parallel, on the shared cluster of the default release.
func onShared(t *testing.T) *operator {
	t.Helper()
	return onRelease(t, lab.DefaultEngine())
}

// onRelease is onShared for a scenario that is about one release.
func onRelease(t *testing.T, engine lab.Engine) *operator {
	t.Helper()
	t.Parallel()
	return newOperator(t, sharedCluster(t, engine))
}

// forEach runs a scenario on the shared cluster of each release.
func forEach(t *testing.T, engines []lab.Engine, scenario func(*operator)) {
	t.Helper()
	t.Parallel()
	for _, engine := range engines {
		t.Run(string(engine), func(t *testing.T) { scenario(onRelease(t, engine)) })
	}
}

// onOwn makes the test parallel, on a cluster that it may break.
func onOwn(t *testing.T, options lab.Options) *operator {
	t.Helper()
	t.Parallel()
	return newOperator(t, ownCluster(t, options))
}

// with returns the operator with more variables, which override the earlier ones.
func (o *operator) with(env ...string) *operator {
	changed := *o
	changed.env = slices.Concat(o.env, env)
	return &changed
}

// as returns the operator who connects as another user, or over another protocol.
func (o *operator) as(user string, protocol lab.Protocol) *operator {
	dsns := o.cluster.EnvFor(user, protocol)[0]
	return o.with(dsns, "KEEPERMIG_CLICKHOUSE_CA="+o.cluster.Certs.CA)
}

// only returns the operator who names just those replicas.
func (o *operator) only(replicas ...*lab.Replica) *operator {
	var dsns []string
	for _, r := range replicas {
		dsns = append(dsns, r.DSN)
	}
	return o.with("KEEPERMIG_CLICKHOUSE=" + strings.Join(dsns, " "))
}

func (o *operator) search(where string, data []byte) {
	for _, secret := range o.secrets {
		if bytes.Contains(data, []byte(secret)) {
			o.Errorf("%s holds the secret %q:\n%s", where, secret, data)
		}
	}
}

func (o *operator) searchFiles() {
	noError(o.T, filepath.WalkDir(o.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		o.search(path, data)
		if backup, err := keeper.OpenBackup(path); err == nil {
			o.search(path, backup.Note)
			return backup.Each(func(n keeper.Node) error { o.search(path, n.Data); return nil })
		}
		return err
	}))
}

type result struct {
	code           int
	stdout, stderr string
}

func (r result) String() string { return fmt.Sprintf("exit %d\n%s%s", r.code, r.stderr, r.stdout) }

// process is a running keepermig.
type process struct {
	o              *operator
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr bytes.Buffer
	stops          chan string
}

// start runs the program, which stops at each failpoint with one of the prefixes.
func (o *operator) start(failpoints string, args ...string) *process {
	o.Helper()
	o.needsCommand(args)
	ctx, cancel := context.WithTimeout(o.Context(), 5*time.Minute)
	o.Cleanup(cancel)
	program := binary
	if failpoints != "" {
		program = stoppable
	}
	p := &process{
		o: o, cmd: exec.CommandContext(ctx, cmp.Or(o.program, program), args...), stops: make(chan string, 100),
	}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout = o.dir, append([]string{"KEEPERMIG_FAILPOINTS=" + failpoints}, o.env...),
		&p.stdout
	p.stdin = must(p.cmd.StdinPipe())(o.T)
	stderr := must(p.cmd.StderrPipe())(o.T)
	noError(o.T, p.cmd.Start())
	go func() {
		defer close(p.stops)
		for lines := bufio.NewScanner(io.TeeReader(stderr, &p.stderr)); lines.Scan(); {
			if name, stopped := strings.CutPrefix(lines.Text(), "failpoint "); stopped {
				p.stops <- name
			}
		}
	}()
	return p
}

// stopAt starts the program and returns once it waits at the failpoint.
func (o *operator) stopAt(failpoint string, args ...string) *process {
	o.Helper()
	return o.start(failpoint, args...).await()
}

func (p *process) await() *process {
	p.o.Helper()
	if _, reached := <-p.stops; !reached {
		p.o.Fatalf("the failpoint was never reached: %s", p.wait())
	}
	return p
}

// next lets the program go on to the next failpoint.
func (p *process) next() *process {
	p.o.Helper()
	must(p.stdin.Write([]byte{0}))(p.o.T)
	return p.await()
}

// wait lets the program pass every failpoint, and waits for its end.
func (p *process) wait() result {
	_ = p.stdin.Close()
	for name := range p.stops {
		p.o.Logf("passing failpoint %s", name)
	}
	_ = p.cmd.Wait()
	r := result{p.cmd.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
	p.o.search("the output", []byte(r.String()))
	p.o.tryHints(p.cmd.Args[1:], r)
	return r
}

func (p *process) kill() {
	noError(p.o.T, p.cmd.Process.Kill())
	p.wait()
}

// ends demands an exit code, and words in the output.
func (p *process) ends(code int, words ...string) result {
	p.o.Helper()
	r := p.wait()
	if r.code != code {
		p.o.Fatalf("%v: want exit %d, got %s", p.cmd.Args[1:], code, r)
	}
	p.o.contains(r.stderr+r.stdout, words...)
	return r
}

// contains ignores where lines were wrapped.
func (o *operator) contains(output string, words ...string) {
	o.Helper()
	for _, word := range words {
		if !strings.Contains(strings.Join(strings.Fields(strings.ReplaceAll(output, "\\\n", "")), " "), word) {
			o.Fatalf("want %q in:\n%s", word, output)
		}
	}
}

func (o *operator) run(args ...string) result {
	o.Helper()
	return o.start("", args...).wait()
}

// ok demands exit 0 and returns standard output.
func (o *operator) ok(args ...string) string {
	o.Helper()
	return o.start("", args...).ends(0).stdout
}

func (o *operator) fails(code int, word string, args ...string) result {
	o.Helper()
	return o.start("", args...).ends(code, word)
}

func decoded[T any](o *operator, args ...string) (value T) {
	o.Helper()
	noError(o.T, json.Unmarshal([]byte(o.ok(append(args, "--format", "json")...)), &value))
	return value
}

func (o *operator) path(name string) string { return filepath.Join(o.dir, name) }

func (o *operator) read(name string) string { return string(must(os.ReadFile(o.path(name)))(o.T)) }

func (o *operator) write(name, text string) {
	o.Helper()
	noError(o.T, lab.WriteFiles(o.dir, map[string]string{name: text}))
}

func (o *operator) eventually(check func() error) {
	o.Helper()
	noError(o.T, lab.Until(o.Context(), 90*time.Second, check))
}

func (o *operator) sql(r *lab.Replica, statements ...string) {
	o.Helper()
	o.needsSQL(statements...)
	noError(o.T, r.Exec(o.Context(), statements...))
}

func (o *operator) everywhere(statements ...string) {
	o.Helper()
	for _, r := range o.cluster.Replicas {
		o.sql(r, statements...)
	}
}

func (o *operator) value(r *lab.Replica, sql string) string {
	o.Helper()
	o.needsSQL(sql)
	return must(r.Value(o.Context(), sql))(o.T)
}

func (o *operator) dump(ensemble, root string) (nodes map[string]string) {
	o.Helper()
	e, folder := o.place(ensemble)
	o.eventually(func() error {
		found, err := e.Dump(folder + root)
		nodes = map[string]string{}
		for path, data := range found {
			nodes[strings.TrimPrefix(path, folder)] = data
		}
		return err
	})
	return nodes
}

func (o *operator) put(ensemble, path, data string) {
	o.Helper()
	e, folder := o.place(ensemble)
	noError(o.T, e.Put(folder+path, data))
}

func (o *operator) exists(ensemble, path string) bool {
	o.Helper()
	_, found := o.dump(ensemble, path)[path]
	return found
}

// restore plans and applies the restore of the one backup that the pattern matches.
func (o *operator) restore(pattern string, flags ...string) {
	o.Helper()
	files := must(filepath.Glob(o.path(pattern)))(o.T)
	if len(files) != 1 {
		o.Fatalf("%s matches %v", pattern, files)
	}
	file := filepath.Base(files[0]) + ".json"
	o.ok(append([]string{"plan", "restore", "--from", files[0], "-o", file}, flags...)...)
	o.ok("apply", file, "--dry-run")
	o.ok("apply", file, "--yes")
}

func (o *operator) files(q *queue, state string, flags ...string) (keys []string) {
	o.Helper()
	for _, f := range decoded[struct{ Files []survey.File }](o,
		append([]string{"files", "--table", q.Name(), "--state", state}, flags...)...).Files {
		keys = append(keys, f.Key)
	}
	slices.Sort(keys)
	return keys
}
