package keeper

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/go-zookeeper/zk"
)

// Errors that callers tell apart with errors.Is.
var (
	ErrNoNode   = errors.New("no such node")
	ErrNotEmpty = errors.New("node has children")
	// ErrChanged means that a node is no longer as it was read.
	ErrChanged = errors.New("node was changed by someone else")
	// ErrDenied means that the identity is wrong or lacks a permission.
	ErrDenied = errors.New("access denied: check the Keeper identity")
	// ErrUnreachable means that the ensemble did not answer in time. A write
	// that ends this way may or may not have been applied.
	ErrUnreachable = errors.New("no answer")
	// ErrGuard means that a guard of the Tree failed, and nothing was written.
	ErrGuard = errors.New("the lock that guards this write is lost, so the write was not made")
	// ErrOutOfMemory is ClickHouse Keeper's soft memory limit. It blocks every
	// client's writes, so it is never retried.
	ErrOutOfMemory = errors.New("the server is at its memory limit and refuses writes")
	// ErrTooLarge means that a directory is above Config.MaxListing.
	ErrTooLarge = errors.New("directory is too large to list")

	errExists     = errors.New("node already exists")
	errEmptyMulti = errors.New("refusing to send an empty multi, which crashes ClickHouse Keeper")
)

// codeError translates an error code of the protocol.
func codeError(code int32) error {
	switch code {
	case 0:
		return nil
	case -4, -7, -112, -118: // connection lost, timed out, session expired, session moved
		return fmt.Errorf("%w (code %d)", ErrUnreachable, code)
	case -10:
		return ErrOutOfMemory
	case -101:
		return ErrNoNode
	case -102, -114, -115:
		return ErrDenied
	case -103:
		return ErrChanged
	case -110:
		return errExists
	case -111:
		return ErrNotEmpty
	}
	return fmt.Errorf("error code %d", code)
}

var libraryErrors = map[error]error{
	zk.ErrNoNode: ErrNoNode, zk.ErrNodeExists: errExists, zk.ErrNotEmpty: ErrNotEmpty, zk.ErrBadVersion: ErrChanged,
	zk.ErrNoAuth: ErrDenied, zk.ErrInvalidACL: ErrDenied, zk.ErrAuthFailed: ErrDenied,
}

// translate turns an error of the client library or the network into ours.
func translate(err error) error {
	if err == nil {
		return nil
	}
	for theirs, ours := range libraryErrors {
		if errors.Is(err, theirs) {
			return ours
		}
	}
	var code int32
	if _, scanErr := fmt.Sscanf(err.Error(), "unknown error: %d", &code); scanErr == nil {
		return codeError(code)
	}
	var netErr net.Error
	if errors.As(err, &netErr) || isAny(err, io.EOF, io.ErrUnexpectedEOF,
		zk.ErrConnectionClosed, zk.ErrSessionExpired, zk.ErrSessionMoved, zk.ErrNoServer, zk.ErrClosing) {
		return fmt.Errorf("%w (%w)", ErrUnreachable, err)
	}
	return err
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
