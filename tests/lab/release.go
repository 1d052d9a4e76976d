package lab

import (
	"context"
	"os"
	"path/filepath"
)

// Releases holds the commit of each release, oldest first.
var Releases = []string{"73bebde", "644c1c3"}

// unpackRelease writes a release's source into dir. It needs the repository's history.
func unpackRelease(ctx context.Context, release, dir string) error {
	root, err := command(ctx, "", "git", "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if _, err := command(ctx, root, "git", "archive", "-o", filepath.Join(dir, "source.tar"), release); err != nil {
		return err
	}
	_, err = command(ctx, dir, "tar", "xf", "source.tar")
	return err
}

// BuildRelease compiles a release in dir, and returns the program's path.
func BuildRelease(ctx context.Context, release, dir string, flags ...string) (string, error) {
	if err := unpackRelease(ctx, release, dir); err != nil {
		return "", err
	}
	program := filepath.Join(dir, "keepermig")
	_, err := command(ctx, dir, append(append([]string{"go", "build", "-o", program}, flags...), "./cmd/keepermig")...)
	return program, err
}
