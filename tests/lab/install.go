package lab

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// inCache runs work in the lab's cache directory, one process at a time.
func inCache(work func(dir string) error) error {
	base, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(base, "keepermig-lab")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(dir, "lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return work(dir)
}

func command(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive", "CGO_ENABLED=0")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(args, " "), err, out, stderr.String())
	}
	return strings.TrimSpace(string(out)), nil
}

func aptInstall(ctx context.Context, packages ...string) error {
	fmt.Fprintln(os.Stderr, "lab: installing", strings.Join(packages, ", "), "with apt-get")
	apt := []string{"apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"}
	if os.Geteuid() != 0 {
		apt = append([]string{"sudo"}, apt...)
	}
	if _, err := command(ctx, "", append(apt, "update")...); err != nil {
		return err
	}
	// Services that a package would start would listen on every address.
	apt = append(apt, "-o", "DPkg::Options::=--path-exclude=/etc/init.d/*", "-o",
		"DPkg::Options::=--path-exclude=*/systemd/system/*")
	_, err := command(ctx, "", append(append(apt, "install", "-y", "--no-install-recommends"), packages...)...)
	return err
}

// NeedProgram installs a Debian package unless its program is on PATH.
func NeedProgram(ctx context.Context, program, debianPackage string) error {
	return inCache(func(string) error { return needProgram(ctx, program, debianPackage) })
}

func needProgram(ctx context.Context, program, debianPackage string) error {
	if _, err := exec.LookPath(program); err == nil {
		return nil
	}
	return aptInstall(ctx, debianPackage)
}

func installZooKeeper(ctx context.Context) error {
	return inCache(func(string) error {
		if err := needProgram(ctx, "java", "default-jre-headless"); err != nil {
			return err
		}
		if _, err := os.Stat(zooKeeperJar); err == nil {
			return nil
		}
		return aptInstall(ctx, "libzookeeper-java")
	})
}

// InstallEngine returns the path of the engine's library, or of the directory in which its wheel is unpacked.
func InstallEngine(ctx context.Context, engine Engine) (installed string, err error) {
	b, known := builds[engine]
	if !known || runtime.GOARCH != "amd64" {
		return "", fmt.Errorf("the process lab has no ClickHouse %s for %s: use make test-containers",
			engine, runtime.GOARCH)
	}
	name, fetch := "wheel-"+b.sha256[0][:12], fetchWheel
	if b.hosting == ownListeners {
		name, fetch = "libchdb-"+b.sha256[0][:12]+".so", fetchLibrary
	}
	err = inCache(func(cache string) error {
		installed = filepath.Join(cache, name)
		if _, err := os.Stat(installed); err == nil {
			return nil
		}
		fmt.Fprintf(os.Stderr, "lab: fetching ClickHouse %s (%s) into %s\n", engine, b.spec, cache)
		work, err := os.MkdirTemp(cache, "fetch")
		if err != nil {
			return err
		}
		defer os.RemoveAll(work)
		fetched, err := fetch(ctx, work, b)
		if err != nil {
			return err
		}
		return os.Rename(filepath.Join(work, fetched), installed)
	})
	return installed, err
}

// fetchLibrary returns a path within the directory work.
func fetchLibrary(ctx context.Context, work string, b build) (string, error) {
	const library = "package/libchdb.so"
	if err := needProgram(ctx, "npm", "npm"); err != nil {
		return "", err
	}
	archive, err := command(ctx, work, "npm", "pack", "--silent", b.spec)
	if err != nil {
		return "", err
	}
	if err := checkSum(filepath.Join(work, archive), b.sha256[0]); err != nil {
		return "", err
	}
	_, err = command(ctx, work, "tar", "xzf", archive, library)
	return library, err
}

// fetchWheel leaves out the packages that the wheel depends on, since only its extension module is used.
func fetchWheel(ctx context.Context, work string, b build) (string, error) {
	const unpacked, list = "wheel", "requirements.txt"
	if err := needProgram(ctx, "pip3", "python3-pip"); err != nil {
		return "", err
	}
	requirement := b.spec + " --hash=sha256:" + strings.Join(b.sha256, " --hash=sha256:")
	if err := WriteFiles(work, map[string]string{list: requirement}); err != nil {
		return "", err
	}
	_, err := command(ctx, work, "python3", "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-deps",
		"--no-compile", "--only-binary", ":all:", "--require-hashes", "--target", unpacked, "--requirement", list)
	return unpacked, err
}

func checkSum(path, want string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	h := sha256.New()
	if _, err := io.Copy(h, f); err != nil {
		return err
	}
	if got := hex.EncodeToString(h.Sum(nil)); got != want {
		return fmt.Errorf("%s has checksum %s, want %s", filepath.Base(path), got, want)
	}
	return nil
}

// Build compiles a main package of this module, named from the module's root,
// into dir and returns the program's path.
func Build(ctx context.Context, dir, pkg string, flags ...string) (string, error) {
	out := filepath.Join(dir, filepath.Base(pkg))
	args := append(append([]string{"go", "build", "-o", out}, flags...), "github.com/keepermig/keepermig/"+pkg)
	_, err := command(ctx, "", args...)
	return out, err
}

// Install fetches all that the process back end needs for those engines, for a run that will have no network.
func Install(ctx context.Context, engines ...Engine) error {
	err := installZooKeeper(ctx)
	for _, engine := range engines {
		if err == nil {
			_, err = InstallEngine(ctx, engine)
		}
	}
	if err == nil {
		_, err = installAzurite(ctx)
	}
	return err
}
