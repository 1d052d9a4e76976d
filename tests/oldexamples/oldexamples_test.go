// Package oldexamples shows that the programs in the last release's documentation still work.
package oldexamples

import (
	"bytes"
	"go/doc"
	"go/format"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

const root = "../.."

var lastRelease = lab.Releases[len(lab.Releases)-1]

// run returns what a program prints in a folder of the repository.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = filepath.Join(root, dir), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
	}
	return string(out)
}

// build compiles a program against today's packages.
func build(t *testing.T, source []byte) (binary string) {
	t.Helper()
	binary = filepath.Join(t.TempDir(), "example")
	if err := os.WriteFile(binary+".go", source, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, ".", "go", "build", "-o", binary, binary+".go")
	return binary
}

func TestRehearsalOfTheLastReleaseCompiles(t *testing.T) {
	build(t, []byte(run(t, ".", "git", "show", lastRelease+":examples/rehearsal/main.go")))
}

func TestExamplesOfTheLastReleasePrintWhatTheyDid(t *testing.T) {
	for match := range strings.FieldsSeq(run(t, ".", "git", "grep", "-l", "^func Example", lastRelease, "--", "*.go")) {
		_, name, _ := strings.Cut(match, ":")
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, name, run(t, ".", "git", "show", match), parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range doc.Examples(file) {
			var source bytes.Buffer
			if err := format.Node(&source, files, example.Play); err != nil {
				t.Fatalf("Example%s in %s: %v", example.Name, name, err)
			}
			binary := build(t, source.Bytes())
			if example.Output == "" { // it needs servers
				continue
			}
			got := strings.Split(run(t, path.Dir(name), binary), "\n")
			want := strings.Split(example.Output, "\n")
			if example.Unordered {
				slices.Sort(got)
				slices.Sort(want)
			}
			if !slices.Equal(got, want) {
				t.Errorf("Example%s in %s:\n got %q\nwant %q", example.Name, name, got, want)
			}
		}
	}
}
