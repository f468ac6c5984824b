"""Writes a dataset from a Spark DataFrame.

Usage: python spark_corpus.py DATASET
"""

import sys

from pyspark.sql import SparkSession

from mdsio.spark import write_mds


def main(dataset: str) -> None:
    spark = SparkSession.builder.getOrCreate()
    pages = spark.range(10_000, numPartitions=4).selectExpr("id", "concat('page ', id) AS text")

    # The job's name makes a second run add nothing.
    added = write_mds(pages, dataset, job="pages", compression="zstd")
    print(f"added {added} samples")


if __name__ == "__main__":
    main(sys.argv[1])
