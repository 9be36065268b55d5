"""Runs the statements of a JSON list on Spark, and prints each one's rows as a JSON list."""
import json
import sys
import time

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
deadline = time.time() + 120
while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3:  # the driver and two executors
    if time.time() > deadline:
        sys.exit("the workers have not both joined")
    time.sleep(0.2)
for statement in json.loads(sys.argv[1]):
    result = spark.sql(statement)
    if statement.startswith(("SELECT", "WITH")):
        print(json.dumps([row.asDict() for row in result.collect()]))
