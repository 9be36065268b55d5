package export

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// bucket is a Place in an S3 store.
type bucket struct {
	client       *minio.Client
	name, prefix string
}

func openBucket(location, endpoint string) (Place, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	endpoint = cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	u, err := url.Parse(endpoint)
	isWebURL := err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
	if !isWebURL || name == "" {
		const remedy = "use s3://BUCKET/PREFIX, and an endpoint such as https://s3.example.org"
		return nil, fmt.Errorf("%s at %q is not a bucket: %s", location, endpoint, remedy)
	}

	keys := credentials.NewChainCredentials([]credentials.Provider{new(credentials.EnvAWS), new(credentials.FileAWSCredentials)})
	options := minio.Options{Creds: keys, Secure: u.Scheme == "https", Region: os.Getenv("AWS_REGION"), MaxRetries: 3}
	client, err := minio.New(u.Host, &options)
	return &bucket{client: client, name: name, prefix: prefix}, err
}

func (b *bucket) String() string { return "s3://" + path.Join(b.name, b.prefix) }

func (b *bucket) explain(err error) error {
	if err == nil {
		return nil
	}
	remedy := "check --s3-endpoint, and that the store is up"
	switch minio.ToErrorResponse(err).StatusCode {
	case http.StatusForbidden:
		remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to keys that may write there"
	case http.StatusNotFound:
		remedy = "make the bucket, or correct its name"
	}
	return fmt.Errorf("%v at %s: %w; %s", b, b.client.EndpointURL().Host, err, remedy)
}

func (*bucket) tempDir() (string, error) { return os.TempDir(), nil }

func (b *bucket) put(ctx context.Context, temp, name string) error {
	_, err := b.client.FPutObject(ctx, b.name, path.Join(b.prefix, name), temp, minio.PutObjectOptions{})
	return b.explain(err)
}

func (b *bucket) has(ctx context.Context, name string) (bool, error) {
	exists, err := b.client.BucketExists(ctx, b.name)
	if err != nil {
		return false, b.explain(err)
	}
	if !exists {
		return false, b.explain(minio.ErrorResponse{StatusCode: http.StatusNotFound, Message: "there is no such bucket"})
	}
	_, err = b.client.StatObject(ctx, b.name, path.Join(b.prefix, name), minio.StatObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode == http.StatusNotFound {
		return false, nil
	}
	return err == nil, b.explain(err)
}

func (b *bucket) remove(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	folder := strings.TrimLeft(path.Clean("/"+b.prefix)+"/", "/")
	for object := range b.client.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: folder, Recursive: true}) {
		if object.Err != nil {
			return b.explain(object.Err)
		}
		if !strings.HasPrefix(path.Base(object.Key), prefix) {
			continue
		}
		if err := b.client.RemoveObject(ctx, b.name, object.Key, minio.RemoveObjectOptions{}); err != nil {
			return b.explain(err)
		}
	}
	return nil
}
