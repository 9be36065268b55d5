// Package access lets a group read files that are made for their owner alone.
package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
)

// ParseGroup returns the id of a group that is given by name or by number.
func ParseGroup(text string) (*int, error) {
	number := text
	group, err := user.LookupGroup(text)
	if err == nil {
		number = group.Gid
	}
	id, err := strconv.ParseUint(number, 10, 31)
	if err != nil {
		return nil, fmt.Errorf("%q is no group in /etc/group: use one that is, or the number that `getent group` gives", text)
	}
	return new(int(id)), nil
}

// Grant lets a group read a file, or list and enter a directory, and never write to it. With a nil group it does nothing.
func Grant(path string, group *int) error {
	if group == nil {
		return nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	var allowed fs.FileMode = 0o040
	if info.IsDir() {
		allowed = 0o050
	}

	err = os.Chown(path, -1, *group)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot give group %d access to %s: this user must own it, and be in that group", *group, path)
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, info.Mode()&^0o070|allowed)
}
